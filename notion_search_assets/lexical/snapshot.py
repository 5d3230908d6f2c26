"""Building the shards that no earlier attempt or build has, and stitching all into one snapshot."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import orjson
import xxhash

from notion_search_assets.lexical.builders import builder_threads, release_builders
from notion_search_assets.lexical.builds import Build
from notion_search_assets.lexical.outputs import Outputs
from notion_search_assets.lexical.partition import ShardInput, ShardPlan
from notion_search_assets.lexical.rejections import snapshot_rejections
from notion_search_assets.lexical.repository import ROOT_FILE, Root
from notion_search_assets.lexical.routing import Place
from notion_search_assets.lexical.shard_task import REJECTED, Sample, ShardReceipt, build_shards
from notion_search_assets.lexical.steps import StepManifest, run_on_spark, step
from notion_search_assets.lexical.template import Template, ensure_template, template_key
from notion_search_assets.model.errors import SearchError
from notion_search_assets.services.account import hand_over
from notion_search_assets.services.spark import Spark
from notion_search_assets.storage.files import NewFile, copy_files, read_file, remove_tree, write_atomically
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.manifests import Frozen

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger(__name__)

# A builder uses several cores, and starting one costs as much as indexing some hundreds of megabytes.
_BYTES_PER_BUILDER = 2**30


class SnapshotShard(Frozen):
    place: Place
    documents: int
    rejected: int
    size_bytes: int
    reused: bool
    samples: tuple[Sample, ...]


class SnapshotManifest(StepManifest):
    """`shards` leaves out the empty ones. `digest` is that of the plan which it was made from."""

    ASSET: ClassVar[str] = "es_snapshot"

    digest: str
    shards: tuple[SnapshotShard, ...]

    @property
    def documents(self) -> int:
        return sum(shard.documents for shard in self.shards)

    @property
    def rejected(self) -> int:
        return sum(shard.rejected for shard in self.shards)

    @property
    def size_bytes(self) -> int:
        return sum(shard.size_bytes for shard in self.shards)

    @property
    def reused(self) -> int:
        return sum(shard.reused for shard in self.shards)


def plan_digest(plan: ShardPlan) -> str:
    shards = sorted((str(place.part), place.shard, key) for place, key in plan.keys().items())
    return xxhash.xxh3_128_hexdigest(orjson.dumps(shards))


def write_snapshot(home: Home, spark: Spark, build: Build) -> SnapshotManifest:
    with step(home, build) as build:
        plan, outputs = ShardPlan.demand(home, build), Outputs(home, build)
        try:
            template = ensure_template(home, build)
            wanted = [shard for shard in plan.shards if outputs.receipt(shard.key, ShardReceipt) is None]
            log.info("Building %d shards, and reusing %d", len(wanted), len(plan.shards) - len(wanted))
            for shard in wanted:
                outputs.discard(shard.key)
            if wanted:
                _build(home, spark(), build, wanted)
        finally:
            release_builders(home)
        SnapshotManifest.discard(home, build)
        receipts = [_demand_receipt(outputs, shard) for shard in plan.shards]
        _stitch(outputs, build, template, plan, receipts)
        refusing = [shard for shard, receipt in zip(plan.shards, receipts, strict=True) if receipt.rejected]
        _list_rejections(home, outputs, build, refusing)
        built = {shard.place for shard in wanted}
        shards = (
            SnapshotShard(
                place=shard.place,
                documents=receipt.documents,
                rejected=receipt.rejected,
                size_bytes=sum(receipt.files.values()),
                reused=shard.place not in built,
                samples=receipt.samples,
            )
            for shard, receipt in zip(plan.shards, receipts, strict=True)
        )
        return SnapshotManifest(digest=plan_digest(plan), shards=tuple(shards)).store(home, build)


def _build(home: Home, spark: SparkSession, build: Build, shards: Sequence[ShardInput]) -> None:
    context, cores = spark.sparkContext, 1
    if str(context.master).startswith("local"):
        # A builder for each core would only repeat the warm-up of its JVM, and its heap.
        tasks = _share_out(
            shards, min(_deserved(shards), math.ceil(context.defaultParallelism / builder_threads()))
        )
    else:
        # With all of an executor's cores, a task has its disk to itself.
        cores = int(context.getConf().get("spark.executor.cores") or 0)
        if not cores:
            log.warning("spark.executor.cores is not set, so several builders may share an executor's disk")
            cores = 1
        tasks = plan_tasks(shards, context.defaultParallelism // cores)
    run_on_spark(home, spark, partial(build_shards, home, build), tasks, cores)


def plan_tasks(shards: Sequence[ShardInput], slots: int) -> list[list[ShardInput]]:
    """A task for each shard, or fewer if the input does not deserve a builder in every slot.

    `shards` come largest first, and Spark starts tasks in order.
    """
    builders = _deserved(shards)
    return [[shard] for shard in shards] if builders >= max(slots, 2) else _share_out(shards, builders)


def _deserved(shards: Sequence[ShardInput]) -> int:
    return 1 + sum(shard.size_bytes for shard in shards) // _BYTES_PER_BUILDER


def _share_out(shards: Sequence[ShardInput], builders: int) -> list[list[ShardInput]]:
    tasks: list[list[ShardInput]] = [[] for _ in shards[:builders]]
    for shard in shards:
        min(tasks, key=lambda task: sum(taken.size_bytes for taken in task)).append(shard)
    return tasks


def _demand_receipt(outputs: Outputs, shard: ShardInput) -> ShardReceipt:
    """Without this, a lost task would leave the template's empty shard in place."""
    receipt = outputs.receipt(shard.key, ShardReceipt)
    if receipt is None:
        raise SearchError(
            f"Shard {shard.place.shard} of {shard.place.part} was built, but is not in {outputs.root}. "
            "Every Spark executor must see engine.snapshots at the same path."
        )
    return receipt


def _stitch(
    outputs: Outputs, build: Build, template: Template, plan: ShardPlan, receipts: Sequence[ShardReceipt]
) -> None:
    """Copies only what the receipts list, and writes the root last."""
    empty, repository = outputs.folder(template_key(build)) / "repository", outputs.repository
    root, sources, replaced = Root(empty), {}, set()
    for shard, receipt in zip(plan.shards, receipts, strict=True):
        index, number = str(shard.place.part), shard.place.shard
        replaced.add(root.shard_folder(index, number))
        for name, path in root.graft(index, number, receipt.files_in("shard"), receipt.generation):
            sources[repository / path] = outputs.folder(shard.key) / "shard" / name
    for name in template.files_in("repository"):
        if name != ROOT_FILE and name.rpartition("/")[0] not in replaced:
            sources[repository / name] = empty / name
    remove_tree(repository)
    try:
        copy_files(sources)
        write_atomically(repository / ROOT_FILE, root.to_json())
    except BaseException:
        with suppress(SearchError):
            remove_tree(repository)
        raise
    if isinstance(repository, Path):
        hand_over(repository)


def _list_rejections(home: Home, outputs: Outputs, build: Build, refusing: Sequence[ShardInput]) -> None:
    path = snapshot_rejections(home, build)
    with NewFile(path) as listed:
        for shard in refusing:
            listed.write(read_file(outputs.folder(shard.key) / REJECTED))
    if refusing:
        log.warning("The mappings refused some documents, which are listed in %s", path)
