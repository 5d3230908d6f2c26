"""PostgreSQL, as the databases and the locks of a home that several machines share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from pydantic import SecretStr

from notion_search_assets.model.errors import SearchError
from notion_search_assets.storage.database import Database, explained
from notion_search_assets.storage.extras import require_extra

# Advisory locks belong to the whole database, and installations may each have a schema of it.
_KEY = "hashtextextended(current_schema() || '/' || :name, 0)"
_TURN, _LOCK, _TRY, _UNLOCK = (
    sa.text(f"SELECT {function}({_KEY})")
    for function in (
        "pg_advisory_xact_lock",
        "pg_advisory_lock",
        "pg_try_advisory_lock",
        "pg_advisory_unlock",
    )
)
# By default the server would keep the locks of a machine that has vanished for two hours.
_SESSION = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"


class Postgres:
    """One pool of connections."""

    def __init__(self, secret_url: SecretStr) -> None:
        require_extra("postgres")
        try:
            url = sa.make_url(secret_url.get_secret_value())
        except sa.exc.ArgumentError, ValueError:
            url = None
        # An unescaped `@` leaves a part of the password in the address, which messages show.
        if (
            url is None
            or not url.drivername.startswith("postgres")
            or secret_url.get_secret_value().count("@") > 1
        ):
            raise SearchError(
                "storage.database_url must be like postgresql://user:password@host:5432/database, "
                "with the password percent-encoded."
            )
        self.label = f"{url.host or 'localhost'}:{url.port or 5432}/{url.database or ''}"
        self.engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query}),
            max_overflow=-1,
            pool_pre_ping=True,
            hide_parameters=True,
        )
        sa.event.listen(self.engine, "connect", _prepare)

    def describe(self) -> str:
        with explained(self.label), self.engine.connect() as connection:
            return f"{self.label} runs PostgreSQL {connection.scalar(sa.text('SHOW server_version'))}"

    @contextmanager
    def lock(self, name: str, before_waiting: Callable[[], None]) -> Iterator[None]:
        key = {"name": f"lock/{name}"}
        with self._session() as connection:
            try:
                with explained(self.label):
                    if not connection.scalar(_TRY, key):
                        before_waiting()
                        connection.execute(_LOCK, key)
                yield
            except BaseException:
                connection.invalidate()  # Closing it frees the lock, whatever state it is in.
                raise
            try:
                connection.execute(_UNLOCK, key)
            except sa.exc.DBAPIError:
                raise SearchError(
                    f"The connection to {self.label} broke while it held the lock {name!r}, so another "
                    "command may have run meanwhile. Run this one again, then `notion-search verify`."
                ) from None

    def is_locked(self, name: str) -> bool:
        key = {"name": f"lock/{name}"}
        with self._session() as connection, explained(self.label):
            return not (connection.scalar(_TRY, key) and connection.scalar(_UNLOCK, key))

    def _session(self) -> sa.Connection:
        with explained(self.label):
            return self.engine.connect().execution_options(isolation_level="AUTOCOMMIT")


class PostgresDatabase(Database):
    """The tables of all names share a schema. The name only says whose writers take turns."""

    def __init__(self, postgres: Postgres, name: str) -> None:
        super().__init__(postgres.engine, postgres.label)
        self._name = name

    def clear_deleted(self) -> None:
        """That is the work of the server's vacuum."""

    def _begin_read(self, connection: sa.Connection) -> None:
        connection.execution_options(isolation_level="REPEATABLE READ")

    def _begin_write(self, connection: sa.Connection, workspace: str, flushed: bool) -> None:
        """Every commit is flushed: after a failover, a process may outlive one that was not."""
        self._take_turn(connection, f"{self._name}/{workspace}")

    def _take_turn(self, connection: sa.Connection, name: str) -> None:
        connection.execute(_TURN, {"name": f"write/{name}"})


def _prepare(connection: sa.engine.interfaces.DBAPIConnection, _: object) -> None:
    connection.cursor().execute(_SESSION)
    connection.commit()
