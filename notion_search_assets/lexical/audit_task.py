"""Comparing the stored documents of one shard, in every family, with the expected ones."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import orjson
import xxhash
from numpy.typing import NDArray

from notion_search_assets.engine.client import Engine, scan
from notion_search_assets.engine.raw_hits import RawHit
from notion_search_assets.lexical.builds import Build
from notion_search_assets.lexical.content import content_digest, shaper
from notion_search_assets.lexical.definition import Family, Part
from notion_search_assets.lexical.faults import Fault, Kind
from notion_search_assets.lexical.marks import Marks
from notion_search_assets.model.envelope import SNAPSHOT_VERSION, TOMBSTONE_FIELD, cut_line
from notion_search_assets.storage.files import Location
from notion_search_assets.storage.slices import Slice

_PAGE_BYTES = 4 * 2**20
_PAGE_DOCUMENTS = range(100, 5_000)

# Only copies whose bytes differ, tombstones and recent writes are noted. `source` is set for the first kind.
_SCHEMA = """
CREATE TABLE stored (
    id TEXT, family TEXT, routing TEXT, version INT, source BLOB, outside INT, PRIMARY KEY (id, family)
)
"""


class ShardGroup(NamedTuple):
    """The same shard of the same index in each family: all the places where one id may rightly be."""

    number: int
    shard: int
    expected: dict[Family, Sequence[Slice]]

    def slices(self) -> list[Slice]:
        return [part for parts in self.expected.values() for part in parts]


class Difference(NamedTuple):
    """A fault, unless a write since the expected documents were read explains it."""

    fault: Fault
    versions: list[int]
    """Those of the id's stored copies."""


def compare(
    engine: Engine,
    root: Location,
    build: Build,
    read_at: Mapping[str, int],
    restored: Marks | None,
    group: ShardGroup,
) -> Iterator[Difference]:
    """Holds 25 bytes for each expected document. Differences go to a temporary database, which can spill.

    `engine` gives raw hits. Only documents whose bytes differ are parsed.
    """
    expected = _Expected(root, build, group)
    with closing(sqlite3.connect("")) as notes:
        notes.execute(_SCHEMA)
        for family in build.definition.families:
            index = build.snap_index(Part(family, group.number))
            mark = restored[index][group.shard].sequence if restored else None
            for hits in _pages(engine, index, group):
                rows = _noteworthy(hits, family, expected, read_at, mark)
                notes.executemany("INSERT INTO stored VALUES (?, ?, ?, ?, ?, ?)", rows)
        yield from _differences(notes, build, group, expected)


class _Expected:
    def __init__(self, root: Location, build: Build, group: ShardGroup) -> None:
        self._root, self._shape = root, shaper(build.definition.mappings)
        self._slices = [(family, part) for family, parts in group.expected.items() for part in parts]
        digests = (
            _digest(family, head["id"], head["routing"], source)
            for family, part in self._slices
            for head, source in map(cut_line, part.lines(root))
        )
        in_order = np.fromiter(digests, np.uint64)
        self._positions = in_order.argsort()
        self._digests = in_order[self._positions]
        self._found = np.zeros(len(in_order), np.bool_)

    def tick_off(self, digests: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """Which of the digests are expected."""
        if not len(self._digests):
            return np.zeros(len(digests), np.bool_)
        nearest = self._digests.searchsorted(digests).clip(max=len(self._digests) - 1)
        matches: NDArray[np.bool_] = self._digests[nearest] == digests
        self._found[self._positions[nearest[matches]]] = True
        return matches

    def not_found(self) -> Iterator[tuple[Family, str, str | None, dict[str, Any]]]:
        start = 0
        for family, part in self._slices:
            numbers = np.flatnonzero(~self._found[start : start + part.count])
            start += part.count
            lines = part.lines(self._root) if len(numbers) else []
            for line in (orjson.loads(lines[number]) for number in numbers):
                yield family, line["id"], line["routing"], self._shape(line["source"])


def _digest(family: Family, id_: str, routing: str | None, source: Any) -> int:
    return xxhash.xxh3_64_intdigest(
        source, xxhash.xxh3_64_intdigest(orjson.dumps((family, id_, routing or None)))
    )


def _pages(engine: Engine, index: str, group: ShardGroup) -> Iterator[Sequence[RawHit]]:
    slices = group.slices()
    mean_bytes = 1 + sum(part.length for part in slices) // max(1, sum(part.count for part in slices))
    size = min(max(_PAGE_BYTES // mean_bytes, _PAGE_DOCUMENTS.start), _PAGE_DOCUMENTS.stop)
    query = {"version": True, "seq_no_primary_term": True}
    hits: Iterable[Any] = scan(
        engine, index=index, query=query, size=size, preference=f"_shards:{group.shard}"
    )
    return batched(hits, size)


def _noteworthy(
    hits: Sequence[RawHit],
    family: Family,
    expected: _Expected,
    read_at: Mapping[str, int],
    mark: int | None,
) -> Iterator[tuple[str, Family, str | None, int, bytes | None, bool]]:
    digests = [_digest(family, hit.id, hit.routing, hit.source) for hit in hits]
    for hit, matches in zip(hits, expected.tick_off(np.array(digests, np.uint64)).tolist(), strict=True):
        if mark is not None and hit.seq_no > mark:
            yield hit.id, family, hit.routing, hit.version, None, True
        elif not matches:
            source = bytes(hit.source)
            is_tombstone = orjson.loads(source).get(TOMBSTONE_FIELD) is True
            yield hit.id, family, hit.routing, hit.version, None if is_tombstone else source, False
        elif mark is None and hit.version > read_at.get(hit.routing or "", SNAPSHOT_VERSION):
            yield hit.id, family, hit.routing, hit.version, None, False


def _differences(
    notes: sqlite3.Connection, build: Build, group: ShardGroup, expected: _Expected
) -> Iterator[Difference]:
    def difference(fault: Fault) -> Iterator[Difference]:
        written = "SELECT 1 FROM stored WHERE id = ? AND family = ? AND outside"
        if not notes.execute(written, [fault.id, fault.family]).fetchone():
            copies = notes.execute("SELECT version FROM stored WHERE id = ?", [fault.id])
            yield Difference(fault, [version for (version,) in copies])

    indices = {family: build.snap_index(Part(family, group.number)) for family in build.definition.families}
    for family, id_, routing, source in expected.not_found():
        where, key = "WHERE id = ? AND family = ?", [id_, family]
        noted = notes.execute(f"SELECT routing, version, source FROM stored {where}", key).fetchone()
        stored_routing, version, text = noted or (None, None, None)
        if text:
            notes.execute(f"UPDATE stored SET source = NULL {where}", key)
            # The order of keys does not count, nor do fields that this build's mappings lack.
            digest = partial(content_digest, family == "deleted", id_)
            if digest(stored_routing, orjson.loads(text)) == digest(routing, source):
                continue
        kind: Kind = "stale" if text else "missing"
        yield from difference(Fault(kind, id_, routing, family, indices[family], version, source))
    differing = notes.execute("SELECT * FROM stored WHERE source IS NOT NULL")
    for id_, family, routing, version, text, _ in differing:
        source = orjson.loads(text)
        yield from difference(Fault("extra", id_, routing, family, indices[family], version, source))
