"""Bringing the restored indices up to date with the engine's own primitives."""

import logging
from collections.abc import Iterator
from itertools import batched
from typing import ClassVar

from notion_search_assets.engine.client import Engine, scan
from notion_search_assets.engine.long_work import reindex
from notion_search_assets.lexical.builds import Build, Builds
from notion_search_assets.lexical.cluster import (
    cause_of,
    engine_at,
    explained,
    in_urls,
    move_aliases,
    refresh_indices,
)
from notion_search_assets.lexical.definition import NOT_TOMBSTONES, Part
from notion_search_assets.lexical.faults import Fault
from notion_search_assets.lexical.outside_writes import Indices
from notion_search_assets.lexical.restore import checked_faults
from notion_search_assets.lexical.steps import StepManifest, missing_step, step
from notion_search_assets.lexical.writer import IndexWriter
from notion_search_assets.model.errors import SearchError
from notion_search_assets.storage.home import Home

log = logging.getLogger(__name__)

_IDS_PER_SEARCH = 1_000


class CatchUp(StepManifest):
    """Of the documents in `tmp-*`, `copied` were newer than those in `snap-*` and `superseded` were not."""

    ASSET: ClassVar[str] = "serving_indices"

    copied: int
    superseded: int
    phantoms: int
    phantoms_removed: int


def catch_up(home: Home, build: Build) -> CatchUp:
    """Moves the write aliases to `snap-*`, then copies `tmp-*` there. Demands a restore without faults."""
    with step(home, build) as build:
        if build.phase == "caught_up":
            return CatchUp.demand(home, build)
        if build.phase == "new":
            raise missing_step(build, "staging_indices")
        if faults := checked_faults(home, build, again=False):
            raise SearchError(f"{' '.join(faults[:3])} Serving is unchanged.")
        builds, parts = Builds(home), build.definition.parts()
        with explained(engine_at(home, build.cluster), f"catch up build {build.id}") as engine:
            builds.update(build.id, phase="swapped")
            move_aliases(engine, {build.write_alias(part): [build.snap_index(part)] for part in parts})
            _close_staging(engine, build)
            held = {part: engine.count(index=build.tmp_index(part))["count"] for part in parts}
            touched = [part for part in parts if held[part]]
            copied = sum(_copy(engine, build, part, held[part]) for part in touched)
            refresh_indices(engine, build.snap_indices())
            phantoms = _phantoms(engine, build, touched)
            if home.settings.lexical.clean_phantoms:
                found = removed = IndexWriter(home, build).remove(phantoms)
            else:
                found, removed = sum(1 for _ in phantoms), 0
        superseded = sum(held.values()) - copied
        result = CatchUp(copied=copied, superseded=superseded, phantoms=found, phantoms_removed=removed)
        result.store(home, build)
        builds.update(build.id, phase="caught_up")
    log.info("Build %s caught up with %d live writes", build.id, copied)
    return result


def _close_staging(engine: Engine, build: Build) -> None:
    """The block waits for writes in flight. Later ones are refused, and their writers try the alias again."""
    for names in in_urls(build.tmp_indices()):
        answer = engine.indices.add_block(index=",".join(names), block="write")
        if not answer["acknowledged"] or not all(index.get("blocked") for index in answer["indices"]):
            raise SearchError(f"The staging indices of build {build.id} cannot be blocked. Build again.")
    refresh_indices(engine, build.tmp_indices())


def _copy(engine: Engine, build: Build, part: Part, held: int) -> int:
    result = reindex(
        engine,
        source={"index": build.tmp_index(part)},
        dest={"index": build.write_alias(part), "version_type": "external"},
        conflicts="proceed",
        require_alias=True,
    )
    copied = result["created"] + result["updated"]
    if result["failures"] or result["timed_out"] or copied + result["version_conflicts"] != held:
        cause = f" ({cause_of(result)})" if result["failures"] else ""
        raise SearchError(
            f"_reindex dealt with {copied + result['version_conflicts']:,} of the {held:,} documents in "
            f"{build.tmp_index(part)}{cause}. Serving is unchanged. Build again."
        )
    return int(copied)


def _phantoms(engine: Engine, build: Build, touched: list[Part]) -> Iterator[Fault]:
    """The older copies of ids that live writes touched: in the other family, or under another routing."""
    families = {build.snap_index(part): part.family for part in build.definition.parts()}
    reported, restored = set(), Indices(engine, build.snap_indices())
    for part in touched:
        written = scan(engine, index=build.tmp_index(part), query={"query": NOT_TOMBSTONES, "_source": False})
        for ids in batched((hit["_id"] for hit in written), _IDS_PER_SEARCH):
            for id_, copies in restored.copies(ids, source=False, **NOT_TOMBSTONES["bool"]).items():
                if len(copies) == 1 or id_ in reported:
                    continue
                reported.add(id_)
                # On a tie the deleted copy stays: in doubt, hide.
                copies.sort(key=lambda hit: (hit["_version"], families[hit["_index"]] == "deleted"))
                for hit in copies[:-1]:
                    index = hit["_index"]
                    yield Fault(
                        "extra", id_, hit.get("_routing"), families[index], index, hit["_version"], {}
                    )
