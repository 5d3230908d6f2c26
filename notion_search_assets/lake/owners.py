"""Which workspaces hold a record, for the deletes of a user's tables that give only a key."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import batched
from typing import NamedTuple

import sqlalchemy as sa

from notion_search_assets.lake.manifest import LakeFile, LakeManifest
from notion_search_assets.lake.store import Lake
from notion_search_assets.model.records import Key, Record
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.statements import insert

log = logging.getLogger(__name__)

_tables = sa.MetaData()
_owners = sa.Table(
    "owners",
    _tables,
    sa.Column("table", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("space_id", sa.Text, primary_key=True),
    sa.Column("seq", sa.BigInteger, nullable=False),
    sa.Column("offset", sa.BigInteger),
    sa.Column("was_delete", sa.Boolean),
)
_files = sa.Table("owner_files", _tables, sa.Column("identity", sa.Text, primary_key=True))


class Owner(NamedTuple):
    """`seq` is the highest known. The others tell of the record's last message, if it had one."""

    space_id: str
    seq: int
    offset: int | None
    was_delete: bool | None


class Owners:
    """One transaction. A file of the lake is read only once a delete needs it."""

    def __init__(self, connection: sa.Connection, lake: Lake) -> None:
        self._connection, self._lake = connection, lake
        self._taken_in: set[str | None] = set()

    def note(self, records: Iterable[Record], offset: int) -> None:
        if rows := [_row(each) | {"offset": offset, "was_delete": each.value is None} for each in records]:
            self._merge(rows, "offset", "was_delete")

    def find(self, key: Key, workspace: str | None = None) -> list[Owner]:
        """In one workspace, or in all."""
        if workspace not in self._taken_in:
            lake = self._manifest
            self._take_in(lake.files if workspace is None else lake.by_workspace.get(workspace, ()))
            self._taken_in.add(workspace)
        query = sa.select(*(_owners.c[name] for name in Owner._fields)).filter_by(table=key[0], id=key[1])
        owners = (Owner(*row) for row in self._connection.execute(query))
        return [owner for owner in owners if workspace in (None, owner.space_id)]

    def erase(self, workspace: str) -> None:
        self._connection.execute(_owners.delete().filter_by(space_id=workspace))
        # They are listed again, should the id ever be let back in.
        self._connection.execute(_files.delete())

    def came_by_topic(self, record: Record) -> bool:
        query = sa.select(_owners.c.offset).filter_by(
            table=record.table, id=record.id, space_id=record.space_id
        )
        return self._connection.scalar(query) is not None

    @cached_property
    def _manifest(self) -> LakeManifest:
        return self._lake.manifest()

    def _merge(self, rows: list[dict[str, object]], *replaced: str) -> None:
        statement = insert(self._connection.dialect.name, _owners)
        new = statement.excluded
        higher = sa.case((new.seq > _owners.c.seq, new.seq), else_=_owners.c.seq)
        changes = {"seq": higher, **{name: new[name] for name in replaced}}
        self._connection.execute(
            statement.on_conflict_do_update(index_elements=_owners.primary_key.columns, set_=changes), rows
        )

    def _take_in(self, files: Iterable[LakeFile]) -> None:
        known = set(self._connection.scalars(sa.select(_files.c.identity)))
        for file in files:
            if file.identity not in known:
                log.info("Listing the records of %s", file.path)
                for batch in batched(self._lake.read_file(file), 5_000):
                    self._merge(list(map(_row, batch)))
                self._connection.execute(_files.insert(), {"identity": file.identity})


@contextmanager
def open_owners(home: Home, lake: Lake) -> Iterator[Owners]:
    database = home.database("owners")
    database.declare("owners", _tables)
    with database.write() as connection:
        yield Owners(connection, lake)


def _row(record: Record) -> dict[str, object]:
    return {"table": record.table, "id": record.id, "space_id": record.space_id, "seq": record.seq}
