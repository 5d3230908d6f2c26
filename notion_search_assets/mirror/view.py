"""One consistent read of a mirrored workspace."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from itertools import batched
from typing import Any, cast

import orjson
import sqlalchemy as sa

from notion_search_assets.mirror.tables import changes, cursors, records, workspaces
from notion_search_assets.model.fan_out import Affected
from notion_search_assets.model.lookup import Child, owning_pages, read_pages
from notion_search_assets.model.pages import Page
from notion_search_assets.model.records import Key, Record
from notion_search_assets.model.rich_text import mentioned_users
from notion_search_assets.storage.statements import STREAMED, among

_BATCH = 500
_RECORD = [records.c[name] for name in Record._fields]
_WORKSPACE = sa.bindparam("workspace", type_=sa.Text)
_IN_WORKSPACE = records.c.space_id == _WORKSPACE
_GET = sa.select(*_RECORD).where(
    _IN_WORKSPACE, records.c.table == sa.bindparam("kind"), among(records.c.id, "ids")
)
_CHILDREN = sa.select(*_RECORD, records.c.parent_table, records.c.parent_id, records.c.is_page).where(
    _IN_WORKSPACE, records.c.parent_table == sa.bindparam("kind"), among(records.c.parent_id, "ids")
)
_STATE = sa.select(workspaces.c.revision, workspaces.c.base_fingerprint).filter_by(space_id=_WORKSPACE)
_CURSOR = sa.select(cursors.c.revision).filter_by(target=sa.bindparam("target"), space_id=_WORKSPACE)
_SINCE = sa.bindparam("since", type_=sa.BigInteger)
_CHANGES = sa.select(
    changes.c.block_id, changes.c.whole_page_at > _SINCE, changes.c.refiled_at > _SINCE
).where(changes.c.space_id == _WORKSPACE, changes.c.revision > _SINCE)


class View:
    """A `Lookup`. Documents made from it carry its `revision`, which is 0 for a workspace not mirrored."""

    def __init__(self, connection: sa.Connection, workspace: str) -> None:
        self._connection = connection
        self.workspace = workspace
        state = connection.execute(_STATE, {"workspace": workspace}).first()
        self.revision: int = state.revision if state else 0
        self.base_fingerprint: str | None = state.base_fingerprint if state else None

    def get(self, keys: Collection[Key]) -> dict[Key, Record]:
        return {(row[0], row[1]): Record(*row) for row in self._by_key(_GET, keys)}

    def children(self, parents: Collection[Key]) -> Iterator[Child]:
        for table, id, space_id, seq, value, parent_table, parent_id, is_page in self._by_key(
            _CHILDREN, parents
        ):
            yield Child(Record(table, id, space_id, seq, value), (parent_table, parent_id), is_page)

    def mentioning(self, users: Set[str]) -> Iterator[str]:
        query = sa.select(records.c.id, records.c.value).filter_by(space_id=self.workspace, table="block")
        for id, value in self._streamed(query.where(records.c.value.contains('["u",'))):
            if not users.isdisjoint(mentioned_users(orjson.loads(value).get("properties"))):
                yield id

    def records(self) -> Iterator[Record]:
        rows = self._streamed(sa.select(*_RECORD).filter_by(space_id=self.workspace))
        return (Record(*row) for row in rows)

    def lake_files(self) -> set[str]:
        """The identities of the lake's files that have been taken in."""
        query = sa.select(workspaces.c.lake_files).filter_by(space_id=self.workspace)
        return set(self._connection.scalar(query) or ())

    def page_ids(self) -> Iterator[str]:
        blocks = sa.select(records.c.id).filter_by(space_id=self.workspace, table="block")
        owners = owning_pages(self, self._streamed(blocks).scalars())
        return (block_id for block_id, page_id in owners if block_id == page_id)

    def all_pages(self) -> Iterator[Page]:
        return read_pages(self, self.page_ids())

    def cursor(self, target: str) -> int | None:
        return cast(
            int | None, self._connection.scalar(_CURSOR, {"workspace": self.workspace, "target": target})
        )

    def changes_since(self, revision: int) -> Iterator[Affected]:
        return (Affected(*row) for row in self._streamed(_CHANGES, workspace=self.workspace, since=revision))

    def pages_changed_since(self, revision: int) -> set[str]:
        """With the ids of the blocks themselves, since one may have been a page until then."""
        owners = owning_pages(self, (entry.block_id for entry in self.changes_since(revision)))
        return {id for pair in owners for id in pair}

    def lacking(self, lake: Iterable[Record]) -> set[Key]:
        """Where the lake has news that the mirror has not taken in."""
        keys = set()
        for batch in batched(lake, _BATCH):
            held = self.get({record.key for record in batch})
            for record in batch:
                old = held.get(record.key)
                if old is None or (record.beats(old) and record.value != old.value):
                    keys.add(record.key)
        return keys

    def differences(self, lake: Iterable[Record]) -> dict[Key, Record | None]:
        """Where a lake that this mirror has taken in differs from it: the lake's copy, or None for a hole."""
        same: set[Key] = set()
        older: dict[Key, Record | None] = {}
        for batch in batched(lake, _BATCH):
            held = self.get({record.key for record in batch})
            for record in batch:
                if record == held.get(record.key):
                    same.add(record.key)
                    older.pop(record.key, None)
                elif record.key not in same and (
                    (best := older.get(record.key)) is None or record.beats(best)
                ):
                    older[record.key] = record
        keys = sa.select(records.c.table, records.c.id).filter_by(space_id=self.workspace)
        for table, id in self._streamed(keys):
            if (table, id) not in same:
                older.setdefault((table, id), None)
        return older

    def _streamed(self, query: sa.Executable, **parameters: Any) -> sa.Result[*tuple[Any, ...]]:
        return self._connection.execute(query, parameters, execution_options=STREAMED)

    def _by_key(self, query: sa.Executable, keys: Iterable[Key]) -> Iterator[Sequence[Any]]:
        ids = defaultdict(list)
        for table, id in keys:
            # A value may refer to anything, and PostgreSQL refuses to look for a NUL.
            if "\0" not in table + id:
                ids[table].append(id)
        for table, wanted in ids.items():
            for batch in batched(wanted, _BATCH):
                parameters = {"workspace": self.workspace, "kind": table, "ids": batch}
                for rows in self._connection.execute(query, parameters).partitions(_BATCH):
                    yield from rows
