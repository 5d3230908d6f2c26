"""The passes over a namespace that builds, syncs and repairs are made of."""

from collections.abc import Callable
from itertools import batched

from notion_search_assets.model.lookup import owning_pages
from notion_search_assets.vector.backends import Backends
from notion_search_assets.vector.cost import Cost
from notion_search_assets.vector.drafts import draft_pages, embed_missing
from notion_search_assets.vector.generations import Namespace
from notion_search_assets.vector.plan import Draft
from notion_search_assets.vector.truth import (
    LakePages,
    by_id,
    every_page,
    in_batches,
    is_indexed,
    outdated,
    read_truth,
)
from notion_search_assets.vector.upkeep import compact_if_due
from notion_search_assets.vector.writer import check_stamp, write_pages

# Few enough that the first pages of a backlog become searchable soon.
_PAGES_EMBEDDED_AT_ONCE = 64


def reconcile(
    backends: Backends,
    namespace: Namespace,
    lake: LakePages = tuple,
    proposed: Callable[[str], Draft] = lambda _: Draft(),
) -> Cost:
    """Writes every page of the workspace that differs from its state. Embeds nothing."""
    with backends.lock(namespace.workspace):
        check_stamp(backends, namespace)
        pending = backends.ledger.pending(namespace)
    known = [*pending, *(page_id for page_id, _ in backends.states.all(namespace))]
    cost = Cost()
    for batch in in_batches(every_page(backends, namespace.workspace, lake), known):
        if pages := outdated(backends, namespace, batch, pending):
            cost += write_pages(backends, namespace, pages, {page_id: proposed(page_id) for page_id in pages})
    return cost


def follow_log(backends: Backends, namespace: Namespace, since: int | None) -> tuple[Cost, int]:
    """Writes the pages that changed in the mirror after a revision, or all if that is None. Embeds nothing.

    Call with the lock held. Also returns the revision that the namespace has then reached.
    """
    with backends.mirror.view(namespace.workspace) as view:
        if since is None:
            return reconcile(backends, namespace), view.revision
        check_stamp(backends, namespace)
        page_ids = set(backends.ledger.in_doubt(namespace))
        owners = owning_pages(view, (entry.block_id for entry in view.changes_since(since)))
        for batch in batched(owners, 500):
            page_ids.update(page_id for _, page_id in batch)
            # A block that was a page until now still has chunks under its own id.
            page_ids.update(backends.states.get(namespace, [id for id, page_id in batch if id != page_id]))
    return sum((write_pages(backends, namespace, pages) for pages in by_id(page_ids)), Cost()), view.revision


def embed_pending(backends: Backends, namespace: Namespace, lake: LakePages = tuple) -> Cost:
    """Chunks, embeds and writes the pages that are pending now. Those edited meanwhile stay pending."""
    pending = backends.ledger.pending(namespace)
    if not pending:
        return Cost()
    mirrored = backends.mirror.holds(namespace.workspace)
    from_lake = () if mirrored else (page for page in lake() if page.id in pending and is_indexed(page))
    cost = Cost()
    for batch in in_batches(from_lake, pending):
        for some in map(dict, batched(batch.items(), _PAGES_EMBEDDED_AT_ONCE)):
            drafts = draft_pages(backends, namespace, read_truth(backends, namespace.workspace, some))
            texts = ((chunk.text_hash, chunk.text) for draft in drafts.values() for chunk in draft.chunks)
            try:
                cost += embed_missing(backends, namespace, texts)
            finally:
                # Pages that needed no embedder do not share in its failure.
                cost += write_pages(backends, namespace, some, drafts)
        compact_if_due(backends, namespace)
    return cost.less_reused(cost.chunks_embedded)
