"""The workspaces that were erased. Whatever a lake or a topic still holds of them is passed over."""

import sqlalchemy as sa

from notion_search_assets.model.errors import SearchError
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.statements import insert_new

_tables = sa.MetaData()
_erased = sa.Table("erased_workspaces", _tables, sa.Column("id", sa.Text, primary_key=True))
_ALL = sa.select(_erased.c.id)
_ONE = _ALL.where(_erased.c.id == sa.bindparam("workspace"))


class WorkspaceErased(SearchError):
    def __init__(self, workspace: str) -> None:
        super().__init__(workspace)

    def __str__(self) -> str:
        return (
            f"The workspace {self.args[0]!r} was erased, and takes no records. "
            "Use another id, or free this one with `notion-search erase --lift`."
        )


class Erased:
    def __init__(self, home: Home) -> None:
        self._database = home.database()
        self._database.declare("erased", _tables)

    def __contains__(self, workspace: str) -> bool:
        with self._database.read() as connection:
            return connection.scalar(_ONE, {"workspace": workspace}) is not None

    def all(self) -> frozenset[str]:
        with self._database.read() as connection:
            return frozenset(connection.scalars(_ALL))

    def add(self, workspace: str) -> None:
        with self._database.write() as connection:
            insert_new(connection, _erased, [{"id": workspace}])

    def lift(self, workspace: str) -> None:
        with self._database.write() as connection:
            connection.execute(_erased.delete().filter_by(id=workspace))
