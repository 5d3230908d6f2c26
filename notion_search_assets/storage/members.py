"""Who belongs to which space, group and team. Search reads this at query time."""

from collections.abc import Iterable

import sqlalchemy as sa

from notion_search_assets.model.permissions import memberships, principals_of
from notion_search_assets.model.records import Record
from notion_search_assets.storage.erased import Erased
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.statements import insert_new, upsert

MEMBERSHIP_TABLES = ("space", "team")

_tables = sa.MetaData()
_sources = sa.Table(
    "membership_records",
    _tables,
    sa.Column("space_id", sa.Text, primary_key=True),
    sa.Column("table", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("seq", sa.BigInteger, nullable=False),
    sa.Column("value", sa.Text),
)
_members = sa.Table(
    "members",
    _tables,
    sa.Column("space_id", sa.Text, primary_key=True),
    sa.Column("user", sa.Text, primary_key=True),
    sa.Column("principal", sa.Text, primary_key=True),
    sa.Column("table", sa.Text, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Index("members_by_record", "space_id", "table", "id"),
)
_workspaces = sa.Table("workspaces", _tables, sa.Column("id", sa.Text, primary_key=True))
_CONFERRED = sa.select(_members.c.principal).filter_by(
    space_id=sa.bindparam("workspace"), user=sa.bindparam("name")
)


class Members:
    def __init__(self, home: Home) -> None:
        self._database = home.database()
        self._database.declare("members", _tables)
        self._erased = Erased(home)

    def merge(self, records: Iterable[Record], workspaces: Iterable[str]) -> None:
        """Takes in the space and team records among `records` by `seq`, and notes that `workspaces` exist."""
        new = set(workspaces)
        relevant = [record for record in records if record.table in MEMBERSHIP_TABLES]
        if not (new or relevant):
            return
        with self._database.write() as connection:
            # Asked within the turn, which `erase` takes after a workspace has become one of these.
            erased = self._erased.all()
            insert_new(connection, _workspaces, [{"id": workspace} for workspace in new - erased])
            for record in relevant:
                if record.space_id not in erased:
                    _merge(connection, record)

    def erase(self, workspace: str) -> None:
        with self._database.write() as connection:
            for table in (_sources, _members):
                connection.execute(table.delete().filter_by(space_id=workspace))
            connection.execute(_workspaces.delete().filter_by(id=workspace))

    def workspaces(self, limit: int | None = None) -> list[str]:
        with self._database.read() as connection:
            return list(connection.scalars(sa.select(_workspaces.c.id).order_by("id").limit(limit)))

    def has_workspace(self, workspace: str) -> bool:
        with self._database.read() as connection:
            return bool(connection.scalar(sa.select(sa.exists().where(_workspaces.c.id == workspace))))

    def principals(self, workspace: str, user: str) -> list[str]:
        with self._database.read() as connection:
            conferred = connection.scalars(_CONFERRED, {"workspace": workspace, "name": user})
            return principals_of(workspace, user, conferred)


def _merge(connection: sa.Connection, record: Record) -> None:
    key = {"space_id": record.space_id, "table": record.table, "id": record.id}
    held = connection.execute(sa.select(_sources).filter_by(**key)).mappings().first()
    if held and not record.beats(Record(**held)):
        return
    upsert(connection, _sources, [record._asdict()])
    connection.execute(_members.delete().filter_by(**key))
    if rows := [key | {"user": user, "principal": principal} for user, principal in memberships(record)]:
        connection.execute(_members.insert(), rows)
