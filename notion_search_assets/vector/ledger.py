"""Which namespaces exist, which of them serve, and which of their pages have work outstanding."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import batched
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from notion_search_assets.storage.database import Database
from notion_search_assets.storage.manifests import require_format
from notion_search_assets.storage.statements import among, upsert
from notion_search_assets.vector.generations import CHUNKER_VERSION, Generation, Namespace
from notion_search_assets.vector.store import ABSENT

FOLLOWS_MIRROR = "mirror"


class NamespaceRecord(NamedTuple):
    """A workspace has one `live` namespace, which takes its edits, and is `serving` once first complete.

    `stamp` is the store's after the last commit, and `key` the metadata cache's at the last finished build.
    `basis` is the fingerprint of the lake that the namespace equals, `FOLLOWS_MIRROR`, or None if neither.
    `changes` counts the commits since it was last tidied, and `writes` those since it was last compacted.
    """

    namespace: Namespace
    live: bool
    serving: bool = False
    stamp: str = ABSENT
    key: str | None = None
    basis: str | None = None
    changes: int = 0
    writes: int = 0


_tables = sa.MetaData()
_namespaces = sa.Table(
    "vector_namespaces",
    _tables,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("workspace", sa.Text, nullable=False, index=True),
    sa.Column("generation", sa.Text, nullable=False),
    sa.Column("live", sa.Boolean, nullable=False),
    sa.Column("serving", sa.Boolean, nullable=False),
    sa.Column("stamp", sa.Text, nullable=False),
    sa.Column("key", sa.Text),
    sa.Column("basis", sa.Text),
    sa.Column("changes", sa.Integer, nullable=False),
    sa.Column("writes", sa.Integer, nullable=False),
)
# A page here waits for the embedder, or is in doubt: the store may differ from its state.
_pending = sa.Table(
    "vector_pending",
    _tables,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("page_id", sa.Text, primary_key=True),
    sa.Column("in_doubt", sa.Boolean, nullable=False),
)
_proposals = sa.Table(
    "vector_proposals",
    _tables,
    sa.Column("workspace", sa.Text, primary_key=True),
    sa.Column("manifest", sa.LargeBinary, nullable=False),
)
_latest = sa.Table(
    "vector_latest_generation",
    _tables,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("generation", sa.Text, nullable=False),
)
_OF_WORKSPACE = sa.select(_namespaces).where(_namespaces.c.workspace == sa.bindparam("space"))
_SETTLE = _pending.delete().filter_by(name=sa.bindparam("namespace"), page_id=sa.bindparam("page"))
_UPDATE = _namespaces.update().filter_by(name=sa.bindparam("namespace"))
_PENDING = sa.select(_pending.c.page_id, _pending.c.in_doubt).filter_by(name=sa.bindparam("namespace"))
_PENDING_AMONG = _PENDING.where(among(_pending.c.page_id, "ids"))
_IN_DOUBT = _PENDING.filter_by(in_doubt=True)
_LATEST = sa.select(_latest.c.generation)
_FOLLOWING = sa.select(_namespaces.c.workspace).filter_by(live=True, basis=FOLLOWS_MIRROR)
_OWN_PAGES = _pending.c.name == _namespaces.c.name
_BACKLOG = (
    _FOLLOWING.add_columns(sa.func.count()).join(_pending, _OWN_PAGES).group_by(_namespaces.c.workspace)
)
_INTERRUPTED = _FOLLOWING.where(
    sa.exists().where(_OWN_PAGES, _pending.c.in_doubt)
    | (~_namespaces.c.serving & ~sa.exists().where(_OWN_PAGES))
)


@lru_cache(maxsize=16)
def _generation(text: str) -> Generation:
    require_format("A vector namespace", orjson.loads(text)["chunker"], CHUNKER_VERSION)
    return Generation.model_validate_json(text)


class Ledger:
    """Callers hold a workspace's lock to change its namespaces."""

    def __init__(self, database: Database) -> None:
        self._database = database
        database.declare("vector_ledger", _tables)

    def all(self) -> list[NamespaceRecord]:
        return self._records(sa.select(_namespaces).order_by(_namespaces.c.workspace))

    def of(self, workspace: str) -> list[NamespaceRecord]:
        return self._records(_OF_WORKSPACE, {"space": workspace})

    def get(self, namespace: Namespace) -> NamespaceRecord | None:
        return next((one for one in self.of(namespace.workspace) if one.namespace == namespace), None)

    def live(self, workspace: str) -> NamespaceRecord | None:
        return next((one for one in self.of(workspace) if one.live), None)

    def open(self, namespace: Namespace) -> NamespaceRecord:
        """Records a namespace before anything is written to it. A workspace's first is live."""
        if record := self.get(namespace):
            return record
        record = NamespaceRecord(namespace, live=self.live(namespace.workspace) is None)
        row = dict(zip(NamespaceRecord._fields[1:], record[1:], strict=True))
        row |= {"name": namespace.name, "workspace": namespace.workspace}
        with self._database.write() as connection:
            connection.execute(
                _namespaces.insert(), row | {"generation": namespace.generation.model_dump_json()}
            )
        return record

    def update(
        self,
        namespace: Namespace,
        pending: Mapping[str, bool] = {},
        settled: Collection[str] = (),
        **fields: Any,
    ) -> None:
        """One transaction. `pending` says of each page whether it is in doubt; `settled` pages are done."""
        name = namespace.name
        with self._database.write() as connection:
            upsert(
                connection,
                _pending,
                [{"name": name, "page_id": id, "in_doubt": d} for id, d in pending.items()],
            )
            if settled:
                connection.execute(_SETTLE, [{"namespace": name, "page": id} for id in settled])
            if fields:
                connection.execute(_UPDATE, fields | {"namespace": name})

    def switch(self, namespace: Namespace, key: str, basis: str) -> None:
        in_workspace = _namespaces.update().filter_by(workspace=namespace.workspace)
        with self._database.write() as connection:
            connection.execute(in_workspace, {"live": False, "serving": False, "key": None, "basis": None})
            chosen = in_workspace.filter_by(name=namespace.name)
            connection.execute(chosen, {"live": True, "serving": True, "key": key, "basis": basis})
            connection.execute(_proposals.delete().filter_by(workspace=namespace.workspace))

    def remove(self, namespace: Namespace) -> None:
        with self._database.write() as connection:
            for table in (_pending, _namespaces):
                connection.execute(table.delete().filter_by(name=namespace.name))

    def pending(self, namespace: Namespace, page_ids: Collection[str] | None = None) -> dict[str, bool]:
        """By page id, whether it is in doubt."""
        query = _PENDING if page_ids is None else _PENDING_AMONG
        with self._database.read() as connection:
            rows = connection.execute(query, {"namespace": namespace.name, "ids": list(page_ids or ())})
            return dict(rows.all())

    def in_doubt(self, namespace: Namespace) -> list[str]:
        with self._database.read() as connection:
            return list(connection.scalars(_IN_DOUBT, {"namespace": namespace.name}))

    def backlog(self) -> dict[str, int]:
        """By workspace, how many pages are pending in live namespaces that follow the mirror."""
        with self._database.read() as connection:
            return dict(connection.execute(_BACKLOG).all())

    def interrupted(self) -> list[str]:
        """Workspaces that follow the mirror and have pages in doubt, or are complete and do not serve."""
        with self._database.read() as connection:
            return list(connection.scalars(_INTERRUPTED))

    def proposals(self, workspace: str | None = None) -> list[bytes]:
        query = sa.select(_proposals.c.manifest)
        with self._database.read() as connection:
            return list(
                connection.scalars(query if workspace is None else query.filter_by(workspace=workspace))
            )

    def propose(self, workspaces: Collection[str], manifests: Mapping[str, bytes]) -> None:
        """Replaces the proposals of `workspaces`, of which only some may have a new one."""
        with self._database.write() as connection:
            for batch in batched(workspaces, 500):
                connection.execute(_proposals.delete().where(_proposals.c.workspace.in_(batch)))
            upsert(connection, _proposals, [{"workspace": w, "manifest": m} for w, m in manifests.items()])

    def drop_proposals(self) -> None:
        with self._database.write() as connection:
            connection.execute(_proposals.delete())

    def latest_generation(self) -> Generation | None:
        """The one that the last build made, or None if no build has run."""
        with self._database.read() as connection:
            stored = connection.scalar(_LATEST)
        return _generation(stored) if stored else None

    def set_latest_generation(self, generation: Generation) -> None:
        if self.latest_generation() != generation:
            with self._database.write() as connection:
                upsert(connection, _latest, [{"id": 1, "generation": generation.model_dump_json()}])

    def _records(
        self, query: sa.Executable, parameters: Mapping[str, str] | None = None
    ) -> list[NamespaceRecord]:
        with self._database.read() as connection:
            return [
                NamespaceRecord(Namespace(workspace, _generation(generation)), *fields)
                for _, workspace, generation, *fields in connection.execute(query, parameters)
            ]
