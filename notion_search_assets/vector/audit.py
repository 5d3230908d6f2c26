"""Comparing the store's rows with the page state, and with the truth."""

from collections import Counter
from collections.abc import Collection
from itertools import batched
from typing import NamedTuple

from notion_search_assets.model.pages import Page
from notion_search_assets.vector.backends import Backends
from notion_search_assets.vector.generations import Namespace
from notion_search_assets.vector.page_state import Entry, PageState
from notion_search_assets.vector.page_text import PageText
from notion_search_assets.vector.plan import Stored
from notion_search_assets.vector.store import Unreadable
from notion_search_assets.vector.truth import LakePages, every_page, in_batches, read_truth

# Runtimes differ a little, so a vector that was embedded again is close to the first but not equal.
_SAME_VECTOR = 0.98


class Drift(NamedTuple):
    """Counts of chunks, and the pages that they belong to. A page with no chunks at all counts as one."""

    missing: int = 0
    stale: int = 0
    extra: int = 0
    page_ids: tuple[str, ...] = ()
    unreadable: bool = False


class StateFault(NamedTuple):
    """Pages of a workspace whose rows in the store are not what their state says."""

    workspace: str
    page_ids: tuple[str, ...]


def disagreeing_pages(backends: Backends, namespace: Namespace) -> list[str]:
    """Call with the lock held. Keeps one sum of hashes for each page, so that the rows can stream past."""
    sums: Counter[str] = Counter()
    for chunk, _ in backends.store.rows(namespace):
        sums[chunk.page_id] += hash(Entry(chunk.id, chunk.text_hash, chunk.metadata))
    for page_id, state in backends.states.all(namespace):
        sums[page_id] -= sum(map(hash, state.entries))
    return sorted(page_id for page_id, difference in sums.items() if difference)


def read_stored(backends: Backends, namespace: Namespace, page_ids: Collection[str]) -> dict[str, Stored]:
    """The store's rows of these pages. One that is doubled, or has the wrong text or vector, is None."""
    stored: dict[str, dict[str, str | None]] = {page_id: {} for page_id in page_ids}
    if page_ids:
        states = backends.states.get(namespace, page_ids).values()
        text_hashes = {entry.id: entry.text_hash for state in states for entry in state.entries}
        for rows in batched(backends.store.rows(namespace, page_ids), 1_000):
            cached = backends.cache.get(namespace, {row.chunk.text_hash for row in rows})
            for chunk, vector in rows:
                is_sound = (
                    chunk.id not in stored[chunk.page_id]
                    and chunk.text_hash == text_hashes.get(chunk.id)
                    and (chunk.text_hash not in cached or cached[chunk.text_hash] @ vector >= _SAME_VECTOR)
                )
                stored[chunk.page_id][chunk.id] = chunk.metadata.hash if is_sound else None
    return dict(stored)


def audit(backends: Backends, namespace: Namespace, lake: LakePages, since: int | None = None) -> Drift:
    """The page state gives only the boundaries. What the rows must hold comes from the truth.

    Pages that changed after the mirror's revision `since` are on their way, and are passed over.
    """
    workspace = namespace.workspace
    try:
        with backends.lock(workspace):
            present = {row.chunk.page_id for row in backends.store.rows(namespace)}
    except Unreadable:
        chunks = sum(len(state.entries) for _, state in backends.states.all(namespace))
        return Drift(missing=max(chunks, 1), unreadable=True)
    faults = {}
    for batch in in_batches(every_page(backends, workspace, lake), present):
        with backends.lock(workspace):
            pages = read_truth(backends, workspace, batch).pages
            states = backends.states.get(namespace, pages)
            stored = read_stored(backends, namespace, pages)
        for page_id, page in pages.items():
            if any(counts := _compare(page, states.get(page_id, PageState()), stored[page_id])):
                faults[page_id] = counts
    if since is not None:
        with backends.mirror.view(workspace) as view:
            moving = view.pages_changed_since(since)
        faults = {page_id: counts for page_id, counts in faults.items() if page_id not in moving}
    missing, stale, extra = (sum(counts[kind] for counts in faults.values()) for kind in range(3))
    return Drift(missing, stale, extra, tuple(faults))


def _compare(page: Page | None, state: PageState, rows: Stored) -> tuple[int, int, int]:
    chunks = PageText(page).cut(state.layout) if page else []
    if chunks is None:
        return int(not rows), len(rows), 0
    expected = {chunk.id: chunk.metadata.hash for chunk in chunks}
    stale = sum(rows[id] != expected[id] for id in expected.keys() & rows)
    return len(expected.keys() - rows), stale, len(rows.keys() - expected)
