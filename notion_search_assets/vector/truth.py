"""A workspace's pages: from the mirror if it holds the workspace, and otherwise from the lake."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import batched
from typing import NamedTuple

from notion_search_assets.model.lookup import read_pages
from notion_search_assets.model.pages import Page
from notion_search_assets.model.tree import Fate
from notion_search_assets.vector.backends import Backends
from notion_search_assets.vector.generations import Namespace
from notion_search_assets.vector.page_text import page_digest

PAGES_AT_ONCE = 500
_CHARACTERS_AT_ONCE = 8 * 2**20

Pages = Mapping[str, Page | None]
"""By id, with None for an id that is no page, or no longer one."""
LakePages = Callable[[], Iterable[Page]]
"""All of a workspace's pages as the lake has them."""


class Truth(NamedTuple):
    """`revision` is the mirror's, or 0 for the lake."""

    revision: int
    pages: Pages


def is_indexed(page: Page) -> bool:
    """A page that is cut off from its workspace has no readers, and may be a block whose parent is late."""
    return page.fate is not Fate.GONE and page.problem is None


def read_truth(backends: Backends, workspace: str, from_lake: Pages) -> Truth:
    """The pages with those ids. The given ones count only while the mirror does not hold the workspace."""
    with backends.mirror.view(workspace) as view:
        if not view.revision:
            return Truth(0, from_lake)
        # An edit asks three times for its page: to withdraw, to chunk and to write.
        read_at, pages = backends.last_read
        if read_at != (workspace, view.revision) or not pages.keys() >= from_lake.keys():
            found = {page.id: page for page in read_pages(view, from_lake) if is_indexed(page)}
            pages = {page_id: found.get(page_id) for page_id in from_lake}
            backends.last_read = ((workspace, view.revision), pages)
        return Truth(view.revision, {page_id: pages[page_id] for page_id in from_lake})


def every_page(backends: Backends, workspace: str, lake: LakePages) -> Iterator[Page]:
    with backends.mirror.view(workspace) as view:
        yield from (page for page in (view.all_pages() if view.revision else lake()) if is_indexed(page))


def in_batches(pages: Iterable[Page], expected: Iterable[str] = ()) -> Iterator[Pages]:
    """Bounded batches of the pages, then of those `expected` ids that were not among them."""
    absent, size = set(expected), 0
    batch: dict[str, Page] = {}
    for page in pages:
        absent.discard(page.id)
        batch[page.id] = page
        size += sum(len(block.text) for block in page.blocks)
        if len(batch) >= PAGES_AT_ONCE or size >= _CHARACTERS_AT_ONCE:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch
    yield from by_id(absent)


def by_id(page_ids: Iterable[str]) -> Iterator[Pages]:
    """Batches for `read_truth` to fill from the mirror."""
    return map(dict.fromkeys, batched(page_ids, PAGES_AT_ONCE))


def outdated(backends: Backends, namespace: Namespace, pages: Pages, pending: Collection[str]) -> Pages:
    """Those of the pages that are pending, or whose state differs from them."""
    digests = {id: state.digest for id, state in backends.states.get(namespace, pages).items()}
    return {
        id: page
        for id, page in pages.items()
        if id in pending or digests.get(id) != (page and page_digest(page))
    }
