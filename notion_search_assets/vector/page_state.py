"""One record for each page, saying what the vector store holds of it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import batched
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import orjson
import sqlalchemy as sa

from notion_search_assets.model.errors import SearchError
from notion_search_assets.storage.database import Database
from notion_search_assets.storage.statements import STREAMED, among, upsert
from notion_search_assets.vector.chunks import Layout, Metadata
from notion_search_assets.vector.generations import Namespace


class Entry(NamedTuple):
    """One row of the store, without its text and vector."""

    id: str
    text_hash: str
    metadata: Metadata


class PageState(NamedTuple):
    """`digest` is that of the page which the entries equal, and `revision` the mirror's for their text.

    `shelved` gives block ids by text hash, for chunks that left the store because a block went to the trash.
    """

    digest: str = ""
    revision: int = 0
    layout: Layout = Layout()
    entries: Sequence[Entry] = ()
    shelved: Mapping[str, Sequence[str]] = MappingProxyType({})

    @property
    def is_waiting(self) -> bool:
        return not self.digest

    def to_json(self) -> bytes:
        return orjson.dumps(self._replace(shelved=dict(self.shelved)), default=tuple)

    @classmethod
    def from_json(cls, text: bytes) -> PageState:
        digest, revision, layout, entries, shelved = orjson.loads(text)
        entries = [Entry(id, text_hash, Metadata(*tupled(fields))) for id, text_hash, fields in entries]
        return cls(digest, revision, Layout(*tupled(layout)), entries, shelved)


def tupled(fields: Sequence[Any]) -> list[Any]:
    """Fields read from JSON, with tuples for lists."""
    return [tuple(field) if isinstance(field, list) else field for field in fields]


class StateConflict(SearchError):
    def __init__(self, workspace: str) -> None:
        super().__init__(workspace)

    def __str__(self) -> str:
        return (
            f"Another writer changed the page state of {self.args[0]!r} without its lock. Give every machine "
            "the same storage.database_url, then run `notion-search verify --repair`."
        )


class PageStates(Protocol):
    """Callers take turns to change a namespace, and reads see every finished write."""

    def identity(self) -> str:
        """Differs if the states are lost, or kept elsewhere, while the ledger survives."""

    def get(self, namespace: Namespace, page_ids: Collection[str]) -> dict[str, PageState]: ...

    def all(self, namespace: Namespace) -> Iterator[tuple[str, PageState]]: ...

    def put(
        self, namespace: Namespace, states: Mapping[str, PageState | None], read: Mapping[str, PageState]
    ) -> None:
        """None removes a page. The change need not be atomic.

        Raises `StateConflict` for a page that is neither as it was `read` nor as it is to be.
        """

    def drop(self, namespace: Namespace) -> None: ...


_tables = sa.MetaData()
_pages = sa.Table(
    "vector_pages",
    _tables,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("page_id", sa.Text, primary_key=True),
    sa.Column("state", sa.LargeBinary, nullable=False),
)
_IN_NAMESPACE = _pages.c.namespace == sa.bindparam("name")
_AMONG = among(_pages.c.page_id, "ids")
_ALL = sa.select(_pages.c.page_id, _pages.c.state).where(_IN_NAMESPACE)
_SOME = _ALL.where(_AMONG)
_BATCH = 500


class SqlPageStates:
    def __init__(self, database: Database) -> None:
        self._database = database
        database.declare("vector_pages", _tables)

    def identity(self) -> str:
        return ""

    def get(self, namespace: Namespace, page_ids: Collection[str]) -> dict[str, PageState]:
        with self._database.read() as connection:
            return {id: PageState.from_json(text) for id, text in _stored(connection, namespace, page_ids)}

    def all(self, namespace: Namespace) -> Iterator[tuple[str, PageState]]:
        with self._database.read() as connection:
            for id, text in connection.execute(_ALL, {"name": namespace.name}, execution_options=STREAMED):
                yield id, PageState.from_json(text)

    def put(
        self, namespace: Namespace, states: Mapping[str, PageState | None], read: Mapping[str, PageState]
    ) -> None:
        name, texts = namespace.name, {id: state and state.to_json() for id, state in states.items()}
        # The ledger's commit comes next, in the same file.
        with self._database.write(namespace.workspace, flushed=False) as connection:
            held = dict(_stored(connection, namespace, states))
            for id, text in texts.items():
                if held.get(id) not in (text, read[id].to_json() if id in read else None):
                    raise StateConflict(namespace.workspace)
            rows = [{"namespace": name, "page_id": id, "state": text} for id, text in texts.items() if text]
            upsert(connection, _pages, rows)
            for ids in batched((id for id, text in texts.items() if text is None), _BATCH):
                connection.execute(_pages.delete().where(_IN_NAMESPACE, _AMONG), {"name": name, "ids": ids})

    def drop(self, namespace: Namespace) -> None:
        with self._database.write() as connection:
            connection.execute(_pages.delete().where(_IN_NAMESPACE), {"name": namespace.name})


def _stored(connection: sa.Connection, namespace: Namespace, page_ids: Collection[str]) -> Iterator[Any]:
    for ids in batched(page_ids, _BATCH):
        yield from connection.execute(_SOME, {"name": namespace.name, "ids": ids})
