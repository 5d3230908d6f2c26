"""The Spark job that turns cached pages into JSONL documents."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import batched
from typing import TYPE_CHECKING, ClassVar

from notion_search_assets.lake.artifacts import Artifact
from notion_search_assets.lake.extensions import load_extensions
from notion_search_assets.lake.metadata_cache import CachedWorkspace
from notion_search_assets.lake.resolve import page_from_line
from notion_search_assets.model.documents import page_documents
from notion_search_assets.model.envelope import SNAPSHOT_VERSION, Document
from notion_search_assets.model.ids import safe_name
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.slices import SLICE_BYTES, DocumentSlice, Slice, SliceWriter, line_digest

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_BYTES_PER_TASK = 2 * SLICE_BYTES
_DOCUMENTS_AT_ONCE = 10_000


class WorkspaceDocuments(Artifact):
    STAGE: ClassVar[str] = "jsonl_docs"

    slices: tuple[DocumentSlice, ...]

    def parts(self) -> Sequence[Slice]:
        return self.slices


def write_documents(
    home: Home, spark: SparkSession, caches: Sequence[CachedWorkspace]
) -> dict[str, WorkspaceDocuments]:
    parts = [(cache.workspace, part) for cache in caches for part in cache.slices]
    tasks = 1 + sum(part.length for _, part in parts) // _BYTES_PER_TASK
    written = defaultdict(list)
    job = spark.sparkContext.parallelize(parts, tasks).mapPartitions(partial(_write_partition, home))
    for workspace, part in job.collect():
        written[workspace].append(part)
    return {cache.workspace: WorkspaceDocuments(slices=tuple(written[cache.workspace])) for cache in caches}


def write_families(writer: SliceWriter, workspace: str, documents: Iterable[Document]) -> list[DocumentSlice]:
    slices = []
    for batch in batched(documents, _DOCUMENTS_AT_ONCE):
        for deleted in (False, True):
            lines = (document.to_json() for document in batch if document.deleted is deleted)
            slices += [
                DocumentSlice(**dict(part), routing=safe_name(workspace), deleted=deleted)
                for part in writer.write(lines)
            ]
    return slices


def _write_partition(home: Home, parts: Iterable[tuple[str, Slice]]) -> Iterator[tuple[str, DocumentSlice]]:
    extensions = load_extensions(home.settings)

    def documents(part: Slice) -> Iterator[Document]:
        for line in part.lines(home.artifacts):
            inputs = f"{line_digest(line) % 2**64:016x}"
            for document in page_documents(page_from_line(line), SNAPSHOT_VERSION, extensions):
                yield document._replace(inputs=inputs)

    with SliceWriter(home.artifacts, WorkspaceDocuments.STAGE) as writer:
        for workspace, part in parts:
            yield from ((workspace, made) for made in write_families(writer, workspace, documents(part)))
