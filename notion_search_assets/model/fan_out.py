"""Which documents a change affects, and what to write for them."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import batched
from typing import NamedTuple

from notion_search_assets.model.block_text import column_order, schema_of, user_name
from notion_search_assets.model.documents import page_writes
from notion_search_assets.model.envelope import Document
from notion_search_assets.model.extensions import Extension
from notion_search_assets.model.lookup import Lookup, Outline, owning_pages, read_pages
from notion_search_assets.model.records import Key, Record
from notion_search_assets.model.tree import Fate, Problem, Standing

_BATCH = 500


class Affected(NamedTuple):
    """A block whose document, and whose page's document and chunks, must be made again.

    `whole_page` takes in the page's other blocks too. `refiled` says that they may have changed family.
    """

    block_id: str
    whole_page: bool = False
    refiled: bool = False


class _Reach(NamedTuple):
    """What a record's change means below it. Blocks are `covered` by an entry for their whole page."""

    by_page: bool
    refiled: bool
    left_page: bool
    covered: bool


def affected_by(lookup: Lookup, previous: Mapping[Key, Record | None]) -> Iterator[Affected]:
    """What differs between the look-up and an earlier state, which held `previous` at those keys."""
    renamed = set()
    for keys in batched(previous, _BATCH):
        before, after = Outline(lookup, keys, previous), Outline(lookup, keys)
        tops = {}
        for key in keys:
            if key[0] == "notion_user":
                if user_name(before.value(key)) != user_name(after.value(key)):
                    renamed.add(key[1])
                continue
            old, new = before.tree.standing(key), after.tree.standing(key)
            yield from _neighbours(lookup, key, before, after)
            if old.page_id is not None and old.page_id != new.page_id:
                yield Affected(old.page_id)
            if old != new or Problem.CYCLE in (old.problem, new.problem):
                tops[key] = reach = _reach(key, old, new)
                if key[0] == "block":
                    yield Affected(key[1], reach.covered, reach.left_page)
            elif key[0] == "block":
                yield Affected(key[1])
        yield from _descendants(lookup, tops, previous)
    if renamed:
        yield from map(Affected, lookup.mentioning(renamed))


def writes_for(
    lookup: Lookup, affected: Iterable[Affected], version: int, extensions: Sequence[Extension] = ()
) -> Iterator[Document]:
    """The documents and tombstones that bring an index up to the look-up. A burst on a page makes it once."""
    for batch in batched(affected, 10 * _BATCH):
        owner = dict(owning_pages(lookup, {entry.block_id for entry in batch}))
        entries = defaultdict(list)
        for entry in batch:
            entries[owner[entry.block_id]].append(entry)
        for page in read_pages(lookup, entries):
            # An extension may draw on any part of the page, for any of its blocks.
            only = {block.id for block in page.blocks} if extensions else {page.id}
            refiled = set[str]()
            for entry in entries[page.id]:
                blocks = [block.id for block in page.blocks] if entry.whole_page else [entry.block_id]
                only.update(blocks)
                if entry.refiled:
                    refiled.update(blocks)
            yield from page_writes(page, version, extensions, only, refiled)


def _neighbours(lookup: Lookup, key: Key, before: Outline, after: Outline) -> Iterator[Affected]:
    """Blocks whose text draws on this record: a database's block and rows, or a table's rows."""
    if key[0] == "collection":
        for node in (before.node(key), after.node(key)):
            if node and node.parent and node.parent[0] == "block" and after.node(node.parent):
                yield Affected(node.parent[1])
    layout = schema_of if key[0] == "collection" else column_order
    if layout(before.value(key)) != layout(after.value(key)):
        yield from (Affected(row.id) for row, _, _ in lookup.children([key]) if row.table == "block")


def _reach(top: Key, old: Standing, new: Standing) -> _Reach:
    # On a cycle any block may stand for a page, so each is named by itself.
    by_page = Problem.CYCLE not in (old.problem, new.problem)
    refiled = old.fate != new.fate or new.fate is Fate.GONE or not by_page
    # A block that leaves a page escapes whatever is still to be written for that whole page.
    left_page = refiled or old.page_id not in (None, new.page_id)
    return _Reach(by_page, refiled, left_page, covered=by_page and top == ("block", new.page_id))


def _descendants(lookup: Lookup, tops: dict[Key, _Reach], changed: Container[Key]) -> Iterator[Affected]:
    """All below `tops`, down to other changed records, which answer for their own subtrees."""
    pending = [tops]
    while pending:
        level, below = pending.pop(), []
        for record, parent, is_page in lookup.children(level):
            if (key := record.key) in changed:
                continue
            reach = level[parent]
            if record.table == "block":
                if reach.by_page and (is_page or parent[0] != "block"):
                    reach = reach._replace(covered=True)
                    yield Affected(record.id, True, reach.refiled)
                elif not reach.covered:
                    yield Affected(record.id, False, reach.left_page)
            below.append((key, reach))
        pending.extend(map(dict, batched(below, _BATCH)))
