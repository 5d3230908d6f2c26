"""The vector store on turbopuffer: a namespace for each of ours."""

from base64 import b64decode
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import batched
from typing import Any

import numpy as np
import turbopuffer

from notion_search_assets.model.errors import SearchError
from notion_search_assets.settings import TurbopufferSettings
from notion_search_assets.vector.chunks import Chunk, Metadata, hash_text
from notion_search_assets.vector.embedding.protocol import Vectors
from notion_search_assets.vector.filters import Filters
from notion_search_assets.vector.generations import Namespace
from notion_search_assets.vector.store import ABSENT, ChunkMatch, Row

_ROWS_PER_WRITE = 5_000
_ROWS_PER_READ = 1_000
# The client waits longer after each 429, with which the service sheds writes while its indexer is behind.
_RETRIES = 10
# A filterable value holds 4 KiB at most.
_SCHEMA: dict[str, Any] = {
    "page_id": {"type": "string"},
    "readers": {"type": "[]string"},
    "ancestors": {"type": "[]string"},
    "authors": {"type": "[]string"},
    "edited_at": {"type": "int"},
    "block_ids": {"type": "[]string", "filterable": False},
    **{name: {"type": "string", "filterable": False} for name in ("title", "source", "text")},
}


class TurbopufferStore:
    def __init__(self, settings: TurbopufferSettings) -> None:
        self._prefix = settings.prefix
        key = settings.api_key.get_secret_value().strip() if settings.api_key else ""
        # The client would quote a header that it finds invalid.
        if not (key.isascii() and key.isprintable()):
            raise SearchError("turbopuffer.api_key holds a character that no key has. Copy it again.")
        with _explained():
            self._client = turbopuffer.Turbopuffer(
                api_key=key,
                region=settings.region,
                base_url=settings.base_url,
                max_retries=_RETRIES,
                telemetry=False,
            )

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
        found = self._read(namespace, ("vector", "ANN", vector.tolist()), condition, limit)
        return [
            ChunkMatch(
                chunk.page_id,
                chunk.metadata.title,
                chunk.metadata.source,
                chunk.text,
                float(vector @ stored),
                stored,
            )
            for chunk, stored in found
        ]

    def write(
        self,
        namespace: Namespace,
        *,
        inserts: Sequence[Row],
        patches: Mapping[str, Metadata],
        deletes: Collection[str],
    ) -> None:
        target = self._namespace(namespace)
        with _explained():
            for some in batched(patches.items(), _ROWS_PER_WRITE):
                patched = None
                with suppress(turbopuffer.NotFoundError):
                    rows = [{"id": id, **metadata._asdict()} for id, metadata in some]
                    patched = target.write(patch_rows=rows).rows_patched
                # The service passes over an id that it lacks.
                if patched != len(some):
                    raise SearchError(
                        f"The namespace {namespace.name} lacks rows that were to be patched. "
                        "Run the command again, and they are written anew."
                    )
            for batch in batched(inserts, _ROWS_PER_WRITE):
                rows = list(map(_document, batch))
                target.write(upsert_rows=rows, schema=_SCHEMA, distance_metric="cosine_distance")
            # Old rows leave after the new ones have come, so that a query finds one or the other.
            for ids in batched(set(deletes).difference(row.chunk.id for row in inserts), _ROWS_PER_WRITE):
                with suppress(turbopuffer.NotFoundError):
                    target.write(deletes=ids)

    def rows(self, namespace: Namespace, page_ids: Collection[str] | None = None) -> Iterator[Row]:
        among = [] if page_ids is None else [("page_id", "In", list(page_ids))]
        last = ""
        while page_ids is None or page_ids:
            rows = self._read(namespace, ("id", "asc"), [("id", "Gt", last), *among], _ROWS_PER_READ)
            yield from rows
            if len(rows) < _ROWS_PER_READ:
                return
            last = rows[-1].chunk.id

    def stamp(self, namespace: Namespace) -> str:
        """Tells a namespace that was lost or made anew. Only `verify` finds another's writes."""
        with _explained(), suppress(turbopuffer.NotFoundError):
            return str(self._namespace(namespace).metadata().created_at)
        return ABSENT

    def compact(self, namespace: Namespace, *, erase: bool) -> None:
        """The service does that itself."""

    def drop(self, namespace: Namespace) -> None:
        with _explained(), suppress(turbopuffer.NotFoundError):
            self._namespace(namespace).delete_all()

    def describe(self) -> str:
        with _explained():
            self._client.with_options(max_retries=0, timeout=10).namespaces(prefix=self._prefix, page_size=1)
        return f"{self._client.base_url} takes the key"

    def _namespace(self, namespace: Namespace) -> Any:
        return self._client.namespace(f"{self._prefix}-{namespace.name}")

    def _read(self, namespace: Namespace, rank_by: Any, conditions: Sequence[Any], limit: int) -> list[Row]:
        with _explained(), suppress(turbopuffer.NotFoundError):
            answer = self._namespace(namespace).query(
                rank_by=rank_by,
                filters=("And", conditions),
                top_k=limit,
                include_attributes=[*_SCHEMA, "vector"],
                vector_encoding="base64",
                consistency={"level": "strong"},
            )
            return [_row(found.id, found.vector, found.model_extra) for found in answer.rows or ()]
        return []


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except turbopuffer.TurbopufferError as error:
        raise SearchError(
            f"turbopuffer failed ({str(error)[:300]}). Check the turbopuffer settings, then try again."
        ) from error


def _condition(principals: Collection[str], filters: Filters) -> list[Any]:
    terms: list[Any] = [("readers", "ContainsAny", list(principals))]
    if filters.ancestor is not None:
        terms.append(
            ("Or", [("page_id", "Eq", filters.ancestor), ("ancestors", "Contains", filters.ancestor)])
        )
    if filters.author is not None:
        terms.append(("authors", "Contains", filters.author))
    if filters.page_id is not None:
        terms.append(("page_id", "Eq", filters.page_id))
    if filters.edited_after is not None:
        terms.append(("edited_at", "Gte", filters.edited_after))
    if filters.edited_before is not None:
        # The service counts null as less than any number.
        terms += [("edited_at", "Lt", filters.edited_before), ("edited_at", "NotEq", None)]
    return terms


def _document(row: Row) -> dict[str, Any]:
    chunk = row.chunk
    fields = {"id": chunk.id, "page_id": chunk.page_id, "text": chunk.text, "vector": row.vector.tolist()}
    return fields | chunk.metadata._asdict()


def _row(id: str, vector: str, fields: Mapping[str, Any]) -> Row:
    """The service leaves out an attribute that is null."""
    lists = {name: tuple(fields.get(name) or ()) for name in ("readers", "ancestors", "block_ids", "authors")}
    metadata = Metadata(
        title=fields.get("title") or "",
        source=fields.get("source") or "",
        edited_at=fields.get("edited_at"),
        **lists,
    )
    chunk = Chunk(id, fields["page_id"], fields["text"], hash_text(fields["text"]), metadata)
    return Row(chunk, np.frombuffer(b64decode(vector), "<f4"))
