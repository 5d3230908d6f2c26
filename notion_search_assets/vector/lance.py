"""The vector store on LanceDB: a table for each namespace."""

import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from notion_search_assets.model.errors import SearchError
from notion_search_assets.settings import Aws
from notion_search_assets.storage.files import Location, is_folder
from notion_search_assets.vector.chunks import Chunk, Metadata, hash_text
from notion_search_assets.vector.embedding.protocol import Vectors
from notion_search_assets.vector.filters import Filters
from notion_search_assets.vector.generations import Namespace
from notion_search_assets.vector.page_state import tupled
from notion_search_assets.vector.store import ABSENT, ChunkMatch, Row, Unreadable

if TYPE_CHECKING:
    import pyarrow as pa

INDEXED_ROWS = 5_000
"""From this size on, a table has indices."""

# Routine compaction leaves fragments of this size alone, so its cost does not grow with the table.
_FRAGMENT_ROWS = 4_096
# A query pays for each fragment that holds a match. Tidying is rare, and can afford larger ones.
_TIDY_FRAGMENT_ROWS = 32_768
# Each compaction adds a segment to the vector index, and fragments of different segments never merge.
_MAX_SEGMENTS = 16
_QUERY_SECONDS = 10
_OPEN_TABLES = 256
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_MATCH_COLUMNS = ("page_id", "title", "source", "text")


class LanceStore:
    """Tables stay open. Each use looks for the latest version, and finds it even in a table made anew."""

    def __init__(self, folder: Location, s3: Aws) -> None:
        self._folder, self._s3 = folder, s3
        self._opened = lru_cache(_OPEN_TABLES)(lambda name: self._database.open_table(name))

    def query(
        self,
        namespace: Namespace,
        vector: Vectors,
        *,
        principals: Collection[str],
        limit: int,
        filters: Filters | None = None,
    ) -> list[ChunkMatch]:
        if not principals:
            return []
        condition = _condition(principals, filters or Filters())
        try:
            return self._nearest(self._opened(namespace.name), vector, condition, limit)
        except OSError, RuntimeError, ValueError:
            # The table may be absent or made anew, or erasing removed the version that was being read.
            self._opened.cache_clear()
            with _explained(namespace):
                table = self._open(namespace)
                return [] if table is None else self._nearest(table, vector, condition, limit)

    def _nearest(self, table: Any, vector: Vectors, condition: str, limit: int) -> list[ChunkMatch]:
        found = (
            table.search(vector, vector_column_name="vector")
            .distance_type("l2")
            .where(condition, prefilter=True)
            .search_effort(1.0)
            .select([*_MATCH_COLUMNS, "vector", "_distance"])
            .limit(limit)
            .to_arrow()
        )
        # The index has only rough distances, and LanceDB's own refining would read each vector twice.
        columns, vectors = (found[name].to_pylist() for name in _MATCH_COLUMNS), _vectors(found)
        matches = map(ChunkMatch, *columns, (vectors @ vector).tolist(), vectors, strict=True)
        return sorted(matches, key=lambda match: -match.score)

    def write(
        self,
        namespace: Namespace,
        *,
        inserts: Sequence[Row],
        patches: Mapping[str, Metadata],
        deletes: Collection[str],
    ) -> None:
        with _explained(namespace):
            self._write(namespace, inserts, patches, deletes)

    def _write(
        self,
        namespace: Namespace,
        inserts: Sequence[Row],
        patches: Mapping[str, Metadata],
        deletes: Collection[str],
    ) -> None:
        table = self._open(namespace)
        if patches:
            patched = (
                table.merge_insert("id").when_matched_update_all().execute(_patch_table(patches))
                if table is not None
                else None
            )
            if patched is None or patched.num_updated_rows != len(patches):
                raise SearchError(
                    f"The vector table {namespace.name} lacks rows that were to be patched. "
                    "Run the command again, and they are written anew."
                )
        if table is None:
            if inserts:
                # An interrupted creation may have left a folder with no version in it.
                self.drop(namespace)
                self._database.create_table(namespace.name, _row_table(inserts))
            return
        # Old rows leave after the new ones have come, so that a query finds one or the other.
        replaced = {row.chunk.id for row in inserts}.intersection(deletes)
        if replaced:
            table.delete(f"id IN ({_literals(replaced)})")
        if inserts:
            table.add(_row_table(inserts))
        if removed := set(deletes) - replaced:
            table.delete(f"id IN ({_literals(removed)})")

    def rows(self, namespace: Namespace, page_ids: Collection[str] | None = None) -> Iterator[Row]:
        with _explained(namespace):
            yield from self._rows(namespace, page_ids)

    def _rows(self, namespace: Namespace, page_ids: Collection[str] | None) -> Iterator[Row]:
        table = self._open(namespace)
        if table is None or (page_ids is not None and not page_ids):
            return
        scan = table.search().limit(None)
        if page_ids is not None:
            scan = scan.where(f"page_id IN ({_literals(page_ids)})")
        for batch in scan.to_batches(1_024):
            for row, vector in zip(batch.drop_columns("vector").to_pylist(), _vectors(batch), strict=True):
                metadata = Metadata(*tupled([row[name] for name in Metadata._fields]))
                yield Row(
                    Chunk(row["id"], row["page_id"], row["text"], hash_text(row["text"]), metadata), vector
                )

    def stamp(self, namespace: Namespace) -> str:
        with _explained(namespace):
            version = self._version(namespace)
            return ABSENT if version is None else str(version)

    def compact(self, namespace: Namespace, *, erase: bool) -> None:
        from lancedb.index import BTree, IvfSq, LabelList

        table = self._open(namespace)
        if table is None:
            return
        if table.count_rows() >= INDEXED_ROWS:
            # The partitions nearest to a query may hold little that a narrow reader can see, so there is one.
            vector = IvfSq(num_partitions=1)
            indices = {"vector": vector, "readers": LabelList(), "id": BTree(), "page_id": BTree()}
            sound = {
                index.columns[0] for index in table.list_indices() if index.num_segments <= _MAX_SEGMENTS
            }
            for column in indices.keys() - sound:
                table.create_index(column, config=indices[column], replace=True)
        tidying = {"target_rows_per_fragment": _TIDY_FRAGMENT_ROWS, "materialize_deletions_threshold": 0.0}
        table.optimize(
            cleanup_older_than=timedelta(seconds=0 if erase else _QUERY_SECONDS),
            # No other writer is at work, so files that no version names are those of a killed one.
            delete_unverified=True,
            compaction_options=tidying if erase else {"target_rows_per_fragment": _FRAGMENT_ROWS},
        )

    def drop(self, namespace: Namespace) -> None:
        if self._has_folder(namespace):
            self._database.drop_table(namespace.name, ignore_missing=True)

    @cached_property
    def _database(self) -> Any:
        import lancedb

        # Erasing keeps no old version, on purpose. Writers take turns, and `query` tries again.
        warnings.filterwarnings("ignore", r"optimize\(cleanup_older_than=0\)")
        options = None if isinstance(self._folder, Path) else _s3_options(self._s3)
        return lancedb.connect(
            str(self._folder), read_consistency_interval=timedelta(0), storage_options=options
        )

    def _has_folder(self, namespace: Namespace) -> bool:
        """Asked for a table that it lacks, LanceDB lists all those that it has."""
        return is_folder(self._folder / f"{namespace.name}.lance")

    def _open(self, namespace: Namespace) -> Any:
        return None if self._version(namespace) is None else self._opened(namespace.name)

    def _version(self, namespace: Namespace) -> int | None:
        if not self._has_folder(namespace):
            return None
        try:
            with suppress(RuntimeError):  # An open table may have lost all of its versions.
                return int(self._opened(namespace.name).version)
            self._opened.cache_clear()
            return int(self._opened(namespace.name).version)
        except ValueError as error:
            if "was not found" in str(error):
                return None
            raise


@contextmanager
def _explained(namespace: Namespace) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, ValueError) as error:
        # An outage says nothing of the table, which a repair would otherwise drop.
        if re.search(r"Generic S3 error|Error performing \w+ http", str(error)):
            raise SearchError(f"S3 failed under the vectors ({str(error)[:300]}). Try again.") from error
        raise Unreadable(
            f"The vector table of workspace {namespace.workspace!r} failed ({str(error)[:300]}). "
            "Check the disk, then run `notion-search verify --repair`."
        ) from error


def _s3_options(s3: Aws) -> dict[str, str]:
    options = s3.credentials() | ({"aws_region": s3.region} if s3.region else {})
    if s3.endpoint_url:
        options |= {
            "aws_endpoint": s3.endpoint_url,
            "allow_http": str(s3.endpoint_url.startswith("http:")).lower(),
        }
    return options


def _condition(principals: Collection[str], filters: Filters) -> str:
    terms = [f"array_has_any(readers, [{_literals(principals)}])"]
    if filters.ancestor is not None:
        ancestor = _literals([filters.ancestor])
        terms.append(f"(page_id = {ancestor} OR array_has(ancestors, {ancestor}))")
    if filters.author is not None:
        terms.append(f"array_has(authors, {_literals([filters.author])})")
    if filters.page_id is not None:
        terms.append(f"page_id = {_literals([filters.page_id])}")
    if filters.edited_after is not None:
        terms.append(f"edited_at >= {filters.edited_after:d}")
    if filters.edited_before is not None:
        terms.append(f"edited_at < {filters.edited_before:d}")
    return " AND ".join(terms)


def _literals(texts: Iterable[str]) -> str:
    quoted = ", ".join("'" + text.replace("'", "''") + "'" for text in texts)
    # A lone surrogate cannot be passed on. No id holds one, nor a NUL, so either matches nothing.
    return _SURROGATE.sub("\0", quoted)


def _vectors(rows: pa.Table | pa.RecordBatch) -> Vectors:
    import pyarrow.compute as pc

    column = rows["vector"]
    flat: Vectors = pc.list_flatten(column).to_numpy()
    return flat.reshape(len(column), column.type.list_size)


def _patch_table(patches: Mapping[str, Metadata]) -> pa.Table:
    import pyarrow as pa

    text, texts = pa.string(), pa.list_(pa.string())
    types = (text, texts, texts, text, text, texts, texts, pa.int64())
    columns = zip(*((id, *metadata) for id, metadata in patches.items()), strict=True)
    return pa.table(list(map(pa.array, columns, types, strict=True)), names=["id", *Metadata._fields])


def _row_table(rows: Sequence[Row]) -> pa.Table:
    import pyarrow as pa

    vectors = np.stack([row.vector for row in rows])
    return (
        _patch_table({row.chunk.id: row.chunk.metadata for row in rows})
        .append_column("page_id", pa.array([row.chunk.page_id for row in rows], pa.string()))
        .append_column("text", pa.array([row.chunk.text for row in rows], pa.string()))
        .append_column("vector", pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]))
    )
