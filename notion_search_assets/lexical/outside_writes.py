"""Finding the writes of an outside indexer that one set of indices took and another lacks."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple

from notion_search_assets.engine.client import Engine, scan
from notion_search_assets.lexical.cluster import in_urls, refresh_indices
from notion_search_assets.lexical.marks import Marks, changes
from notion_search_assets.model.envelope import TOMBSTONE_FIELD

PATIENCE_SECONDS = 10.0
"""An indexer writes to one index after another, and may be waiting to try one again."""
_PAUSE_SECONDS = 0.25
_IDS_PER_SEARCH = 500
_COPIES_PER_SEARCH = 10_000

Hit = dict[str, Any]


class Indices(NamedTuple):
    engine: Engine
    names: Sequence[str]

    def refresh(self) -> None:
        refresh_indices(self.engine, self.names)

    def copies(self, ids: Iterable[str], source: bool = True, **filters: Any) -> dict[str, list[Hit]]:
        query = {"bool": {"filter": [{"ids": {"values": list(ids)}}], **filters}}
        copies = defaultdict(list)
        for names in in_urls(self.names):
            answer = self.engine.search(
                index=names,
                query=query,
                size=_COPIES_PER_SEARCH,
                source=source,
                version=True,
                allow_partial_search_results=False,
            )
            for hit in answer["hits"]["hits"]:
                copies[hit["_id"]].append(hit)
        return copies


class Unshared(NamedTuple):
    id: str
    absent: bool
    """The other indices lack the id, and not only this version of it."""


def unshared_writes(
    old: Indices, before: Marks, after: Marks, new: Indices, *, by_version: bool, patient: bool
) -> Iterator[Unshared]:
    """Writes to `old` between two marks, unless `new` has that source or, `by_version`, as late a copy."""
    old.refresh()
    new.refresh()
    deadline = None
    for hits in batched(_written(old.engine, before, after), _IDS_PER_SEARCH):
        held = new.copies(hit["_id"] for hit in hits)
        lacking = [hit for hit in hits if not _is_held(hit, held[hit["_id"]], by_version)]
        while lacking and patient:
            deadline = deadline or time.monotonic() + PATIENCE_SECONDS
            if time.monotonic() > deadline:
                break
            time.sleep(_PAUSE_SECONDS)
            old.refresh()
            new.refresh()
            latest, held = (side.copies(hit["_id"] for hit in lacking) for side in (old, new))
            lacking = [
                hit
                for hit in lacking
                if not any(
                    _is_held(each, held[hit["_id"]], by_version)
                    for each in (hit, _newest(latest[hit["_id"]]))
                )
            ]
        yield from (Unshared(hit["_id"], not held[hit["_id"]]) for hit in lacking)
        deadline = deadline if lacking else None


def _written(engine: Engine, before: Marks, after: Marks) -> Iterator[Hit]:
    for index, shard, then, _ in changes(before, after):
        # With no upper bound, since a document that is written again leaves its old number.
        query = {"query": {"range": {"_seq_no": {"gt": then.sequence}}}, "version": True}
        yield from scan(engine, index=index, query=query, preference=f"_shards:{shard}")


def _newest(copies: Sequence[Hit]) -> Hit | None:
    return max(copies, key=lambda hit: hit["_version"], default=None)


def _is_held(write: Hit | None, copies: Sequence[Hit], by_version: bool) -> bool:
    if write and by_version and any(copy["_version"] >= write["_version"] for copy in copies):
        return True
    if write is None or _is_tombstone(write):
        return all(map(_is_tombstone, copies))
    return any(copy.get("_source") == write.get("_source") for copy in copies)


def _is_tombstone(hit: Hit) -> bool:
    return hit.get("_source", {}).get(TOMBSTONE_FIELD) is True
