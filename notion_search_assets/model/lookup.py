"""Pages and standings read from any look-up of one workspace's latest records."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from itertools import batched
from typing import NamedTuple, Protocol

from notion_search_assets.model.pages import Page, PageContext, page_context, render_page
from notion_search_assets.model.records import Key, Record, Value
from notion_search_assets.model.rich_text import mentioned_users
from notion_search_assets.model.tree import Node, Problem, Standing, Tree, node_of

_PAGES_AT_ONCE = 100


class Child(NamedTuple):
    record: Record
    parent: Key
    is_page: bool


class Lookup(Protocol):
    """One consistent view. It is asked about many keys at a time, since each question may be a query."""

    workspace: str

    def get(self, keys: Collection[Key]) -> dict[Key, Record]: ...

    def children(self, parents: Collection[Key]) -> Iterable[Child]: ...

    def mentioning(self, users: Set[str]) -> Iterable[str]:
        """The ids of the blocks that mention any of the users."""


class Outline:
    """The tree above some records. `instead` overrides the look-up, and None there means no such record."""

    def __init__(
        self, lookup: Lookup, keys: Iterable[Key], instead: Mapping[Key, Record | None] | None = None
    ) -> None:
        # Kept apart, so that the tree forms no cycle with its outline and is freed with each batch.
        fetched = _Fetched(lookup, keys, instead or {})
        self.node, self.value = fetched.node, fetched.value
        self.tree = Tree(lookup.workspace, fetched.node)


class _Fetched:
    def __init__(self, lookup: Lookup, keys: Iterable[Key], instead: Mapping[Key, Record | None]) -> None:
        self._lookup, self._instead = lookup, instead
        self._nodes: dict[Key, Node | None] = {}
        self._values: dict[Key, Value | None] = {}
        self._fetch(keys)

    def node(self, key: Key) -> Node | None:
        if key not in self._nodes:
            self._fetch([key])
        return self._nodes[key]

    def value(self, key: Key) -> Value | None:
        return self._values[key] if self.node(key) else None

    def _fetch(self, keys: Iterable[Key]) -> None:
        """One query for each level up to the root."""
        wanted = set(keys)
        while wanted:
            found = self._lookup.get([key for key in wanted if key not in self._instead])
            parents = set()
            for key in wanted:
                record = self._instead.get(key, found.get(key))
                if record is None:
                    self._nodes[key] = None
                    continue
                self._values[key] = record.parsed()
                self._nodes[key] = node = node_of(self._lookup.workspace, key, self._values[key])
                if node.parent:
                    parents.add(node.parent)
            wanted = parents - self._nodes.keys()


def owning_pages(lookup: Lookup, block_ids: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each block's id with its page's. A block that does not exist stands for itself."""
    for batch in batched(block_ids, 1_000):
        tree = Outline(lookup, (("block", block_id) for block_id in batch)).tree
        yield from ((block_id, tree.standing(("block", block_id)).page_id or block_id) for block_id in batch)


def read_pages(lookup: Lookup, page_ids: Iterable[str]) -> Iterator[Page]:
    """Ids of blocks within a page are passed over, and one with no record reads as hard-deleted."""
    for batch in batched(page_ids, _PAGES_AT_ONCE):
        outline = Outline(lookup, (("block", page_id) for page_id in batch))
        roots = []
        for page_id in batch:
            key = ("block", page_id)
            if outline.node(key) is None:
                yield render_page(PageContext(lookup.workspace, page_id, Standing(), (), {}), {key: None})
            elif outline.tree.standing(key).page_id == page_id:
                roots.append(key)
        for page_id, values in _contents(lookup, outline, roots).items():
            mentioned = (
                u for value in values.values() if value for u in mentioned_users(value.get("properties"))
            )
            yield render_page(page_context(outline.tree, page_id, mentioned, outline.value), values)


def _contents(lookup: Lookup, outline: Outline, roots: list[Key]) -> dict[str, dict[Key, Value | None]]:
    contents: defaultdict[str, dict[Key, Value | None]] = defaultdict(dict)
    for root in roots:
        contents[root[1]][root] = outline.value(root)
    cyclic = {root[1] for root in roots if outline.tree.standing(root).problem is Problem.CYCLE}
    level = {root: root[1] for root in roots}
    while level:
        below = {}
        for record, parent, is_page in lookup.children(level):
            page_id = level[parent]
            if is_page or record.key in contents[page_id]:
                continue
            # Each block on a cycle stands for a page of its own.
            if page_id in cyclic and outline.tree.standing(record.key).page_id != page_id:
                continue
            contents[page_id][record.key] = record.parsed()
            if record.table == "block":
                below[record.key] = page_id
        level = below
    return contents
