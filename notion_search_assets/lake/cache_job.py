"""The Spark job that fills the metadata cache: read the lake, bring each workspace together, resolve it."""

import re
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import batched, groupby
from operator import attrgetter
from typing import TYPE_CHECKING

from notion_search_assets.lake.manifest import LakeFile, LakeManifest
from notion_search_assets.lake.metadata_cache import CachedWorkspace, cache_workspace
from notion_search_assets.lake.store import Lake
from notion_search_assets.lake.tables import Tables
from notion_search_assets.model.errors import SearchError
from notion_search_assets.model.records import Record
from notion_search_assets.storage.files import Location
from notion_search_assets.storage.hadoop import hadoop_options, hadoop_path
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.slices import SliceWriter

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import DataFrame, SparkSession

type Batches = Iterator[pa.RecordBatch]
"""Spark evaluates a task's annotations, but not what an alias stands for."""

_COLUMNS = "`table` string, id string, space_id string, seq long, value string"
_RECORDS_PER_TASK = 100_000
_MOST_READERS = 256


def fill_cache(
    home: Home, spark: SparkSession, manifest: LakeManifest, workspaces: Iterable[str]
) -> list[CachedWorkspace]:
    wanted = set(workspaces)
    tasks = min(len(wanted), 1 + sum(map(manifest.record_count, wanted)) // _RECORDS_PER_TASK)
    lake = Lake(home)
    checked = lake.is_owned or lake.tables is not None
    receipts = (
        _read(home, lake, spark, manifest, wanted)
        .repartition(tasks, "space_id")
        .sortWithinPartitions("space_id")
        .mapInArrow(partial(_cache_partition, home, checked), "receipt binary")
        .collect()
    )
    return [CachedWorkspace.from_json(bytes(row.receipt), "A task's receipt") for row in receipts]


def _read(home: Home, lake: Lake, spark: SparkSession, manifest: LakeManifest, wanted: set[str]) -> DataFrame:
    files = [file for file in manifest.files if not wanted.isdisjoint(file.workspaces)]
    lake.require_intact(files)
    if lake.tables:
        # Not Spark's readers: the function must get the same Python values here as in the survey.
        task = partial(_read_tables, lake.tables, list(map(lake.path, files)), wanted)
        return spark.range(len(files), numPartitions=min(len(files), _MOST_READERS)).mapInArrow(
            task, _COLUMNS
        )
    frames = [_load(home, lake, spark, files, format) for format in sorted({file.format for file in files})]
    records = reduce(lambda left, right: left.union(right), frames)
    if all(wanted.issuperset(file.workspaces) and not (file.ownerless or file.partial) for file in files):
        return records
    import pyarrow as pa

    names = spark.createDataFrame(pa.table({"space_id": sorted(wanted)}))
    return records.join(names.hint("broadcast"), "space_id", "semi")


def _load(home: Home, lake: Lake, spark: SparkSession, files: list[LakeFile], format: str) -> DataFrame:
    from pyspark.errors import AnalysisException

    paths = [_literal(hadoop_path(lake.path(file))) for file in files if file.format == format]
    try:
        return (
            spark.read.options(**hadoop_options(home.settings.s3)).format(format).schema(_COLUMNS).load(paths)
        )
    except AnalysisException as error:
        if "Failed to find data source: avro" not in str(error):
            raise
        raise SearchError(
            "The lake is Avro, and this Spark session cannot read that. "
            f"Add org.apache.spark:spark-avro_2.13:{spark.version} to its spark.jars.packages."
        ) from None


def _read_tables(tables: Tables, paths: list[Location], wanted: set[str], batches: Batches) -> Batches:
    import pyarrow as pa

    schema = pa.schema({name: pa.int64() if name == "seq" else pa.string() for name in Record._fields})
    own = (paths[number] for batch in batches for number in batch.column("id").to_pylist())
    records = (record for path in own for record in tables.read(path) if record.space_id in wanted)
    for some in batched(records, 2_000):
        yield pa.record_batch(list(map(list, zip(*some, strict=True))), schema=schema)


def _literal(path: str) -> str:
    # Spark reads paths as glob patterns.
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)


def _cache_partition(home: Home, checked: bool, batches: Batches) -> Batches:
    import pyarrow as pa

    rows = (
        record
        for batch in batches
        for record in map(Record, *(batch.column(name).to_pylist() for name in Record._fields), strict=True)
    )
    with SliceWriter(home.artifacts, CachedWorkspace.STAGE) as writer:
        receipts = [
            cache_workspace(workspace, records, writer, checked=checked, scratch=home.scratch).to_json()
            for workspace, records in groupby(rows, attrgetter("space_id"))
        ]
    yield pa.record_batch({"receipt": pa.array(receipts, pa.binary())})
