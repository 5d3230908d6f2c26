"""Transactions over SQLAlchemy. Each user of a database declares its own tables and their format."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock

from notion_search_assets.model.errors import SearchError
from notion_search_assets.storage.manifests import require_format

# Taking in a large workspace is one transaction, and other writers queue behind it.
_BUSY_SECONDS = 900

_formats = sa.Table(
    "notion_search_formats",
    sa.MetaData(),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("format", sa.Integer, nullable=False),
)


class Database(ABC):
    def __init__(self, engine: sa.Engine, label: str) -> None:
        self._engine, self._label = engine, label
        self._declared: set[str] = set()

    def declare(self, name: str, tables: sa.MetaData, format: int = 1) -> None:
        """Creates `tables` on first use, and refuses those that a newer release wrote."""
        if name in self._declared:
            return
        with self.read() as connection:
            stored = self._format_of(connection, name)
        if stored is None:
            with self.write() as connection:
                self._take_turn(connection, _formats.name)
                stored = self._format_of(connection, name) or self._create(connection, name, tables, format)
        require_format(f"{self._label} ({name})", stored, format)
        self._declared.add(name)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """One consistent view, which blocks no writer."""
        with explained(self._label), self._engine.connect() as connection:
            self._begin_read(connection)
            yield connection

    @contextmanager
    def write(self, workspace: str = "", *, flushed: bool = True) -> Iterator[sa.Connection]:
        """A transaction that from its start excludes at least the writers that name this workspace.

        One that is not `flushed` outlives its process. A power cut may undo it, until a later one is flushed.
        """
        with explained(self._label), self._engine.begin() as connection:
            self._begin_write(connection, workspace, flushed)
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    def _format_of(self, connection: sa.Connection, name: str) -> int | None:
        if not (self._declared or sa.inspect(connection).has_table(_formats.name)):
            return None
        stored: int | None = connection.scalar(sa.select(_formats.c.format).filter_by(name=name))
        return stored

    def _create(self, connection: sa.Connection, name: str, tables: sa.MetaData, format: int) -> int:
        for foreign in filter(sa.inspect(connection).has_table, tables.tables):
            raise SearchError(
                f"The database {self._label} has a table {foreign} that is not the product's. "
                "Give storage.database_url a database or a schema of its own."
            )
        _formats.create(connection, checkfirst=True)
        tables.create_all(connection)
        connection.execute(_formats.insert(), {"name": name, "format": format})
        return format

    @abstractmethod
    def clear_deleted(self) -> None:
        """Removes from the disk what deleted rows held, as far as a client can."""

    @abstractmethod
    def _begin_read(self, connection: sa.Connection) -> None: ...

    @abstractmethod
    def _begin_write(self, connection: sa.Connection, workspace: str, flushed: bool) -> None: ...

    @abstractmethod
    def _take_turn(self, connection: sa.Connection, name: str) -> None:
        """Within a write, excludes all others that ask with this name."""


class SqliteDatabase(Database):
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        url = sa.URL.create("sqlite", database=str(path))
        engine = sa.create_engine(
            url, connect_args={"timeout": _BUSY_SECONDS}, max_overflow=-1, hide_parameters=True
        )
        super().__init__(engine, str(path))
        sa.event.listen(engine, "connect", _prepare)
        # Switching to WAL does not wait for other connections, so first openers take turns.
        with explained(str(path)), FileLock(path.with_suffix(".lock")), engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")

    def clear_deleted(self) -> None:
        with explained(self._label), self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def _begin_read(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def _begin_write(self, connection: sa.Connection, workspace: str, flushed: bool) -> None:
        connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if flushed else 'NORMAL'}")
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def _take_turn(self, connection: sa.Connection, name: str) -> None:
        """A file has one writer anyway."""


@contextmanager
def explained(label: str) -> Iterator[None]:
    try:
        yield
    except (sa.exc.OperationalError, sa.exc.InterfaceError) as error:
        cause = " ".join(str(error.orig).split())
        raise SearchError(
            f"The database {label} failed ({cause}). Check that it can be reached and has free space, "
            "then run the command again."
        ) from None


def _prepare(connection: sqlite3.Connection, _: object) -> None:
    # Left to itself, the driver opens no transaction for reads.
    connection.isolation_level = None
    connection.execute("PRAGMA secure_delete=ON")
    # With the default 2 MB, taking in a workspace writes each page of an index many times.
    connection.execute("PRAGMA cache_size=-16384")
