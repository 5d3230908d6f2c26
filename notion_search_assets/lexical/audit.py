"""Comparing every stored document of a build with the truth, while writes go on."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import orjson

from notion_search_assets.engine.client import NotFoundError
from notion_search_assets.engine.raw_hits import RAW_HITS
from notion_search_assets.lexical.audit_task import ShardGroup, compare
from notion_search_assets.lexical.builds import Build, Builds
from notion_search_assets.lexical.cluster import engine_at, explained, refresh_indices
from notion_search_assets.lexical.content import content_digest
from notion_search_assets.lexical.definition import Part
from notion_search_assets.lexical.faults import Drift, Fault, Faults
from notion_search_assets.lexical.marks import Marks
from notion_search_assets.lexical.partition import group_by_place
from notion_search_assets.lexical.rejections import read_rejections
from notion_search_assets.lexical.routing import Place
from notion_search_assets.lexical.steps import in_threads, run_on_spark
from notion_search_assets.model.envelope import SNAPSHOT_VERSION
from notion_search_assets.model.errors import SearchError
from notion_search_assets.services.spark import Spark
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.scratch import scratch_folder
from notion_search_assets.storage.slices import DocumentSlice, Slice, SliceWriter

log = logging.getLogger(__name__)

# One process reads this much in about half a minute. With less, starting Spark costs what it would gain.
_SPARK_BYTES = 4 * 2**30
_THREADS = 3


def audit(
    home: Home,
    spark: Spark,
    build: Build,
    expected: Sequence[DocumentSlice],
    read_at: Mapping[str, int],
    current: Callable[[], Mapping[str, int]],
    restored: Marks | None = None,
) -> Drift:
    """Compares each document's id, index, shard, routing and content.

    The expected documents of a routing were read at revision `read_at[routing]`, and every write up to it
    must have been applied. A difference is excused if a stored copy of its id has a later version, no higher
    than the revision that `current` gives after the scan.

    An outside indexer has no revisions. Given the marks of the `restored` indices, whatever has been written
    since is excused.
    """
    build = Builds(home).get(build.id)
    if build.phase != "caught_up" or build.formula is None:
        raise SearchError(f"Build {build.id} has not caught up, so it cannot be audited. Finish the build.")
    with scratch_folder(home, "audit") as folder:
        places = group_by_place(home, spark, build.definition, build.formula, expected, folder)
        with explained(engine_at(home, build.cluster), f"read build {build.id}") as engine:
            try:
                refresh_indices(engine, build.snap_indices())
            except NotFoundError:
                raise SearchError(
                    f"An index of build {build.id} is gone. Run `notion-search build`."
                ) from None
        task = partial(_compare_group, home, build, dict(read_at), restored, folder)
        groups = _groups(build, places)
        if sum(part.length for part in expected) < _SPARK_BYTES:
            results = list(in_threads(task, groups, _THREADS))
        else:
            results = run_on_spark(home, spark(), task, groups)
        differences = (line for result in results for part in result for line in part.lines(home.artifacts))
        documents = sum(part.count for part in expected)
        return _judge(home, build, documents, _unexcused(differences, read_at, current()))


def _groups(build: Build, places: Mapping[Place, Sequence[Slice]]) -> list[ShardGroup]:
    definition = build.definition
    groups = [
        ShardGroup(
            number,
            shard,
            {family: places.get(Place(Part(family, number), shard), ()) for family in definition.families},
        )
        for number in range(definition.indices)
        for shard in range(definition.shards)
    ]
    return sorted(groups, key=lambda group: -sum(part.length for part in group.slices()))


def _compare_group(
    home: Home,
    build: Build,
    read_at: Mapping[str, int],
    restored: Marks | None,
    folder: str,
    group: ShardGroup,
) -> list[Slice]:
    with (
        explained(engine_at(home, build.cluster, RAW_HITS), f"read build {build.id}") as engine,
        SliceWriter(home.artifacts, folder) as writer,
    ):
        differences = compare(engine, home.artifacts, build, read_at, restored, group)
        return writer.write(orjson.dumps((tuple(fault), versions)) for fault, versions in differences)


def _unexcused(
    differences: Iterable[bytes], read_at: Mapping[str, int], current: Mapping[str, int]
) -> Iterator[Fault]:
    for fields, versions in map(orjson.loads, differences):
        fault = Fault(*fields)
        routing = fault.routing or ""
        # A snapshot's documents are no later write, even in a workspace that has just become live.
        since = max(read_at.get(routing, 0), SNAPSHOT_VERSION)
        if not any(since < version <= current.get(routing, 0) for version in versions):
            yield fault


def _judge(home: Home, build: Build, documents: int, found: Iterable[Fault]) -> Drift:
    refused = {int(entry["digest"], 16) for entry in read_rejections(home, build)}
    faults, rejected = Faults(home.scratch), 0
    kinds: Counter[str] = Counter()
    for fault in found:
        digest = content_digest(fault.family == "deleted", fault.id, fault.routing, fault.source)
        if fault.kind == "missing" and digest in refused:
            rejected += 1
        else:
            kinds[fault.kind] += 1
            faults.append(fault)
    log.info("Audited %d documents of build %s: %d faults", documents, build.id, len(faults))
    return Drift(documents, kinds["missing"], kinds["stale"], kinds["extra"], faults, rejected)
