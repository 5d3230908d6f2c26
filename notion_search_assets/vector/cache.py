"""Vectors by workspace, model and text hash."""

from collections.abc import Collection, Container, Iterator, Sequence
from itertools import batched
from typing import Any

import numpy as np
import sqlalchemy as sa

from notion_search_assets.storage.database import Database
from notion_search_assets.storage.statements import among, insert_new
from notion_search_assets.vector.embedding.protocol import Vectors
from notion_search_assets.vector.generations import Namespace

_tables = sa.MetaData()
_vectors = sa.Table(
    "embeddings",
    _tables,
    sa.Column("workspace", sa.Text, primary_key=True),
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("text_hash", sa.Text, primary_key=True),
    sa.Column("vector", sa.LargeBinary, nullable=False),
)
_AMONG = (
    _vectors.c.workspace == sa.bindparam("space"),
    _vectors.c.model == sa.bindparam("identity"),
    among(_vectors.c.text_hash, "hashes"),
)
_HASHES = sa.select(_vectors.c.text_hash).where(*_AMONG)
_VECTORS = _HASHES.add_columns(_vectors.c.vector)
_BATCH = 2_000


class EmbeddingCache:
    """Namespaces of one workspace and model share their entries, whatever their chunker."""

    def __init__(self, database: Database) -> None:
        self._database = database
        database.declare("embeddings", _tables)

    def holding(self, namespace: Namespace, hashes: Collection[str]) -> set[str]:
        return {row[0] for row in self._select(_HASHES, namespace, hashes)}

    def get(self, namespace: Namespace, hashes: Collection[str]) -> dict[str, Vectors]:
        return {key: np.frombuffer(data, "<f4") for key, data in self._select(_VECTORS, namespace, hashes)}

    def add(self, namespace: Namespace, hashes: Sequence[str], vectors: Vectors) -> None:
        scope = {"workspace": namespace.workspace, "model": namespace.generation.identity}
        rows = [
            scope | {"text_hash": text_hash, "vector": vector.astype("<f4").tobytes()}
            for text_hash, vector in zip(hashes, vectors, strict=True)
        ]
        with self._database.write(flushed=False) as connection:
            insert_new(connection, _vectors, rows)

    def keep_only(self, workspace: str, held: Container[tuple[str, str]]) -> None:
        """`held` has pairs of a model's identity and a text hash."""
        keys = sa.select(_vectors.c.model, _vectors.c.text_hash).filter_by(workspace=workspace)
        with self._database.read() as connection:
            unheld = [(model, key) for model, key in connection.execute(keys) if (model, key) not in held]
        statement = _vectors.delete().filter_by(
            workspace=workspace, model=sa.bindparam("identity"), text_hash=sa.bindparam("key")
        )
        for batch in batched(unheld, _BATCH):
            with self._database.write() as connection:
                connection.execute(statement, [{"identity": model, "key": key} for model, key in batch])

    def _select(self, query: sa.Executable, namespace: Namespace, hashes: Collection[str]) -> Iterator[Any]:
        scope = {"space": namespace.workspace, "identity": namespace.generation.identity}
        for batch in batched(hashes, _BATCH):
            with self._database.read() as connection:
                rows = connection.execute(query, scope | {"hashes": batch}).all()
            yield from rows
