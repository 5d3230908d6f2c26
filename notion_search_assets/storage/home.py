"""One installation's files, databases and locks."""

import logging
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from notion_search_assets.model.errors import SearchError
from notion_search_assets.model.ids import safe_name
from notion_search_assets.settings import Settings, default_cache
from notion_search_assets.storage.collector import collect_rarely
from notion_search_assets.storage.files import Location, locate

if TYPE_CHECKING:
    from notion_search_assets.storage.database import Database
    from notion_search_assets.storage.postgres import Postgres

log = logging.getLogger(__name__)


class Home:
    """`root` is this machine's, and `shared` every machine's. By default they are one folder.

    A Spark or Ray task gets a pickled copy, which opens its own connections.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.root = settings.home
        self.services = self.root / "services"
        self.logs = self.root / "logs"
        self.scratch = self.root / "scratch"
        self.dagster = self.root / "dagster"
        self._databases: dict[str, Database] = {}
        self._opening = threading.Lock()
        try:
            # The home holds every private page, so other users of the machine stay out.
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SearchError(f"{self.root} cannot be used as the home folder: {error.strerror}.") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return (_in_task, (self.settings,))

    @cached_property
    def shared(self) -> Location:
        location = self.locate(self.settings.storage.url or str(self.root))
        if isinstance(location, Path):
            location.mkdir(mode=0o700, parents=True, exist_ok=True)
        return location

    @property
    def lake(self) -> Location:
        return self.shared / "lake"

    @property
    def artifacts(self) -> Location:
        return self.shared / "artifacts"

    @property
    def vectors(self) -> Location:
        return self.shared / "vectors"

    def build_folder(self, build_id: str) -> Location:
        return self.shared / "builds" / build_id

    def locate(self, text: str) -> Location:
        """A path, or a URL in S3."""
        return locate(text, self.settings.s3)

    @cached_property
    def postgres(self) -> Postgres | None:
        if (url := self.settings.storage.database_url) is None:
            return None
        from notion_search_assets.storage.postgres import Postgres

        return Postgres(url)

    def database(self, name: str = "state") -> Database:
        with self._opening:
            if name not in self._databases:
                self._databases[name] = self._open_database(name)
            return self._databases[name]

    def lock(self, name: str, waiting_for: str | None = None) -> AbstractContextManager[None]:
        """Excludes other threads, processes and machines, until its holder dies. Not re-entrant."""
        if self.postgres:
            return self.postgres.lock(name, partial(_announce, waiting_for))
        return self.machine_lock(name, waiting_for)

    @contextmanager
    def machine_lock(self, name: str, waiting_for: str | None = None) -> Iterator[None]:
        """The same, for what only this machine has."""
        lock = self._file_lock(name)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            _announce(waiting_for)
            lock.acquire(poll_interval=0.005)
        try:
            yield
        finally:
            lock.release()

    def is_locked(self, name: str) -> bool:
        if self.postgres:
            return self.postgres.is_locked(name)
        try:
            with self._file_lock(name).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def clear_deleted(self) -> None:
        for database in self._databases.values():
            database.clear_deleted()

    def close(self) -> None:
        for database in self._databases.values():
            database.close()

    def _open_database(self, name: str) -> Database:
        if self.postgres:
            from notion_search_assets.storage.postgres import PostgresDatabase

            return PostgresDatabase(self.postgres, name)
        from notion_search_assets.storage.database import SqliteDatabase

        return SqliteDatabase(self.root / "databases" / f"{name}.db")

    def _file_lock(self, name: str) -> FileLock:
        return FileLock(self.root / "locks" / f"{safe_name(name)}.lock", thread_local=False)


def _announce(waiting_for: str | None) -> None:
    if waiting_for:
        log.info("Waiting for %s", waiting_for)


def _in_task(settings: Settings) -> Home:
    """On a worker of a cluster, a home on that worker's own disk."""
    collect_rarely()
    storage, sees_driver = settings.storage, settings.home.is_dir()
    if not (storage.url and storage.database_url and settings.engine.url):
        if not sees_driver:
            raise SearchError(
                f"A task runs on a machine that lacks {settings.home}. "
                "A cluster needs storage.url, storage.database_url and engine.url."
            )
    elif not (sees_driver and settings.spark.is_local):
        disk = os.environ.get("SPARK_LOCAL_DIRS", tempfile.gettempdir()).split(",")[0]
        own = {"home": Path(disk, f"notion-search-{os.getuid()}"), "cache": default_cache()}
        settings = settings.model_copy(update=own)
    return Home(settings)
