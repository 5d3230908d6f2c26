"""Changing the mirror. Each transaction merges records by `seq` and logs what they affect."""

import time
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import batched
from typing import Any

import sqlalchemy as sa

from notion_search_assets.lake.manifest import LakeManifest
from notion_search_assets.lake.store import Lake
from notion_search_assets.mirror.tables import changes, cursors, identity, metadata, records, workspaces
from notion_search_assets.mirror.view import View
from notion_search_assets.model.fan_out import Affected, affected_by
from notion_search_assets.model.records import Key, Record, is_id, latest_copies
from notion_search_assets.model.tree import node_of
from notion_search_assets.storage.erased import WorkspaceErased
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.members import Members
from notion_search_assets.storage.statements import insert, upsert

_BATCH = 5_000
_STATE = sa.select(workspaces).filter_by(space_id=sa.bindparam("workspace"))
_BEHIND = sa.select(workspaces.c.space_id).where(
    ~sa.exists().where(
        cursors.c.target == sa.bindparam("target"),
        cursors.c.space_id == workspaces.c.space_id,
        cursors.c.revision >= workspaces.c.revision,
    )
)


class Mirror:
    def __init__(self, home: Home) -> None:
        self.lake = Lake(home)
        self._members = Members(home)
        self._database = home.database("mirror")
        self._database.declare("mirror", metadata)

    @contextmanager
    def view(self, workspace: str) -> Iterator[View]:
        with self._database.read() as connection:
            yield View(connection, workspace)

    def merge(self, workspace: str, incoming: Iterable[Record], lake: LakeManifest) -> list[Record]:
        """Takes in what the lake has and the mirror lacks, then `incoming`. Returns those that lost."""
        with self._changing(workspace, lake) as change:
            return change.merge(incoming)

    def absorb(self, workspace: str, lake: LakeManifest) -> None:
        """Takes in a workspace, or what a newer lake holds of it."""
        if self._column(workspaces.c.lake_fingerprint, workspace) != lake.fingerprint(workspace):
            self.merge(workspace, (), lake)

    def touch(self, workspace: str, block_ids: Iterable[str], lake: LakeManifest, above: int) -> None:
        """Has these blocks written again, at a revision higher than `above`."""
        with self._changing(workspace, lake, above) as change:
            change.log(Affected(block_id, refiled=True) for block_id in block_ids)

    def identity(self) -> str:
        with self._database.write() as connection:
            stored = connection.scalar(sa.select(identity.c.id))
            if stored is None:
                connection.execute(identity.insert(), {"id": (stored := uuid.uuid4().hex)})
            return str(stored)

    def revisions(self) -> dict[str, int]:
        with self._database.read() as connection:
            return dict(connection.execute(sa.select(workspaces.c.space_id, workspaces.c.revision)).all())

    def holds(self, workspace: str) -> bool:
        return self._column(workspaces.c.revision, workspace) is not None

    def highest_seq(self, workspace: str) -> int:
        return self._column(workspaces.c.highest_seq, workspace) or 0

    def behind(self, target: str) -> list[str]:
        """The workspaces with changes that `target` has yet to take."""
        with self._database.read() as connection:
            return list(connection.scalars(_BEHIND, {"target": target}))

    def followed_by(self, target: str) -> list[str]:
        """The workspaces in which `target` has a cursor."""
        with self._database.read() as connection:
            return list(connection.scalars(sa.select(cursors.c.space_id).filter_by(target=target)))

    def advance(self, target: str, workspace: str, revision: int) -> None:
        # A cursor that falls back only has some writes made again.
        with self._database.write(workspace, flushed=False) as connection:
            # The workspace may have been erased since it was read.
            if connection.scalar(_column_query(workspaces.c.revision), {"workspace": workspace}):
                cursor = {"target": target, "space_id": workspace, "revision": revision}
                connection.execute(_advancing(connection.dialect.name), cursor)

    def erase(self, workspace: str) -> None:
        """Call once the workspace is among the erased, so that no later change brings it back."""
        with self._database.write(workspace) as connection:
            for table in (records, changes, cursors, workspaces):
                connection.execute(table.delete().filter_by(space_id=workspace))

    def forget(self, targets: Collection[str]) -> None:
        with self._database.write() as connection:
            connection.execute(cursors.delete().where(cursors.c.target.in_(targets)))

    def _column(self, column: sa.Column[Any], workspace: str) -> Any:
        with self._database.read() as connection:
            return connection.scalar(_column_query(column), {"workspace": workspace})

    @contextmanager
    def _changing(self, workspace: str, lake: LakeManifest, above: int = 0) -> Iterator[_Change]:
        with self._database.write(workspace) as connection:
            if workspace in self.lake.erased:
                raise WorkspaceErased(workspace)
            held = connection.execute(_STATE, {"workspace": workspace}).mappings().first()
            fingerprint, files = lake.fingerprint(workspace), lake.by_workspace.get(workspace, [])
            state: dict[str, Any] = dict(
                held or {"revision": 0, "highest_seq": 0, "base_fingerprint": fingerprint, "lake_files": []}
            )
            revision = max(time.time_ns() // 1_000, state["revision"] + 1, above + 1)
            change = _Change(connection, self._members, workspace, revision, state["highest_seq"])
            if not held:
                self._members.merge((), [workspace])
            taken = set(state["lake_files"])
            unseen = self.lake.read([file for file in files if file.identity not in taken], workspace)
            for batch in batched(unseen, _BATCH):
                change.merge(batch, logged=held is not None)
            yield change
            state |= {
                "space_id": workspace,
                "revision": revision if change.has_logged or not held else state["revision"],
                "highest_seq": change.highest_seq,
                "lake_fingerprint": fingerprint,
                "lake_files": [file.identity for file in files],
            }
            upsert(connection, workspaces, [state])


class _Change:
    def __init__(
        self, connection: sa.Connection, members: Members, workspace: str, revision: int, highest_seq: int
    ) -> None:
        self._connection, self._members, self._revision = connection, members, revision
        self._view = View(connection, workspace)
        self.highest_seq = highest_seq
        self.has_logged = False

    def merge(self, incoming: Iterable[Record], *, logged: bool = True) -> list[Record]:
        offered = latest_copies(incoming)
        # Committed first, so that no page is indexed for a group while someone who has left is still in it.
        self._members.merge(offered.values(), ())
        held = self._view.get(offered)
        previous: dict[Key, Record | None] = {}
        winners, losers = [], []
        for key, record in offered.items():
            old = held.get(key)
            differs = old is None or old.value != record.value
            if old is None or record.beats(old):
                winners.append(_row(record))
                self.highest_seq = max(self.highest_seq, record.seq)
                if differs:
                    previous[key] = old
            elif differs:
                losers.append(record)
        upsert(self._connection, records, winners)
        if logged:
            self.log(affected_by(self._view, previous))
        return losers

    def log(self, affected: Iterable[Affected]) -> None:
        for batch in batched(affected, _BATCH):
            rows = [
                {
                    "space_id": self._view.workspace,
                    "block_id": entry.block_id,
                    "revision": self._revision,
                    "whole_page_at": self._revision * entry.whole_page,
                    "refiled_at": self._revision * entry.refiled,
                }
                for entry in batch
            ]
            self._connection.execute(_logging(self._connection.dialect.name), rows)
            self.has_logged = True


@cache
def _column_query(column: sa.Column[Any]) -> sa.Executable:
    return _STATE.with_only_columns(column)


@cache
def _advancing(dialect: str) -> sa.Executable:
    statement = insert(dialect, cursors)
    revision = statement.excluded.revision
    return statement.on_conflict_do_update(
        index_elements=cursors.primary_key.columns,
        set_={"revision": revision},
        where=cursors.c.revision < revision,
    )


@cache
def _logging(dialect: str) -> sa.Executable:
    statement = insert(dialect, changes)
    latest = {
        name: sa.case((statement.excluded[name] > 0, statement.excluded[name]), else_=changes.c[name])
        for name in ("revision", "whole_page_at", "refiled_at")
    }
    return statement.on_conflict_do_update(index_elements=changes.primary_key.columns, set_=latest)


def _row(record: Record) -> dict[str, Any]:
    table, id, space_id, seq, value = record
    node = node_of(space_id, (table, id), record.parsed())
    # A parent that no record could be is as missing as any other, and PostgreSQL could not store its id.
    parent_table, parent_id = node.parent if node.parent and all(map(is_id, node.parent)) else (None, None)
    return {
        "table": table,
        "id": id,
        "space_id": space_id,
        "seq": seq,
        "value": value,
        "parent_table": parent_table,
        "parent_id": parent_id,
        "is_page": node.is_page,
    }
