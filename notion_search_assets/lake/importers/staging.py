"""What an input offers beside what is already held, in a temporary database, so that memory stays bounded."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator

from notion_search_assets.lake.sequencer import Sequencer
from notion_search_assets.model.records import Key, Record, Value, make_record

_COPY = "workspace, kind, id, seq, value"
_KEY = "workspace, kind, id"
_UPSERT = f"""
    INSERT INTO {{}} VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT ({_KEY})
    DO UPDATE SET seq = excluded.seq, value = excluded.value, numbered_here = excluded.numbered_here
    WHERE excluded.seq > seq OR excluded.seq = seq AND wins_tie(excluded.value, value)
"""
_HOLD, _OFFER = _UPSERT.format("held"), _UPSERT.format("offered")


class Staging:
    def __init__(self, truth: Callable[[str], Iterable[Record]], next_seq: Sequencer) -> None:
        """`truth` gives the copies of a workspace's records, in any order."""
        self._truth, self._next_seq = truth, next_seq
        self.drafts: dict[str, Draft] = {}
        # With no name, SQLite keeps the database in an unlinked file, which a killed process cannot leave.
        self._connection = sqlite3.connect("")
        self._connection.create_function("wins_tie", 2, _wins_tie, deterministic=True)
        self._connection.execute("PRAGMA journal_mode = OFF")
        self._connection.execute("PRAGMA cache_size = -16000")
        for table in ("held", "offered"):
            self._connection.execute(f"CREATE TABLE {table} ({_COPY}, numbered_here, UNIQUE ({_KEY}))")

    def draft(self, workspace: str) -> Draft:
        if workspace not in self.drafts:
            number = len(self.drafts)
            copies = ((number, r.table, r.id, r.seq, r.value, False) for r in self._truth(workspace))
            is_new = self._connection.executemany(_HOLD, copies).rowcount <= 0
            self.drafts[workspace] = Draft(self._connection, workspace, number, is_new, self._next_seq)
        return self.drafts[workspace]

    def close(self) -> None:
        self._connection.close()


class Draft:
    """One workspace as it is held, and as it will be."""

    def __init__(
        self, connection: sqlite3.Connection, workspace: str, number: int, is_new: bool, next_seq: Sequencer
    ) -> None:
        self._connection, self._number, self._next_seq = connection, number, next_seq
        self.workspace, self.is_new = workspace, is_new
        self.outdated = 0
        """How many offers `changes` passed over, because a different copy with a higher `seq` is held."""

    def held(self, key: Key) -> Value | None:
        record = None if self.is_new else self._find("held", key)
        return record.parsed() if record else None

    def final(self, key: Key) -> Record | None:
        held, offered = self._find("held", key), self._find("offered", key)
        return offered if offered and (not held or offered.beats(held)) else held

    def record(self, key: Key, value: Value | None) -> Record:
        """A checked record that beats every known copy."""
        return make_record(*key, self.workspace, self._next_seq(self.workspace), value)

    def put(self, key: Key, value: Value | None) -> None:
        self.offer(self.record(key, value))

    def offer(self, record: Record, *, numbered_here: bool = True) -> None:
        row = (self._number, record.table, record.id, record.seq, record.value, numbered_here)
        self._connection.execute(_OFFER, row)

    def offers(self) -> Iterator[Record]:
        return self._select("offered", "1")

    def held_under(self, parent_table: str) -> Iterator[Record]:
        return self._select("held", "json_extract(value, '$.parent_table') = ?", parent_table)

    def held_in(self, table: str) -> Iterator[Record]:
        return self._select("held", "kind = ?", table)

    def left_out(self) -> Iterator[Key]:
        """The blocks and collections that are held and not offered."""
        return self._connection.execute(
            f"""SELECT kind, id FROM held LEFT JOIN offered USING ({_KEY}) WHERE workspace = ?
            AND kind IN ('block', 'collection') AND held.value IS NOT NULL AND offered.seq IS NULL""",
            (self._number,),
        )

    def changes(self) -> Iterator[Record]:
        """A record that came with its own `seq` is a change even if only that is new."""
        rows = self._connection.execute(
            f"""SELECT kind, id, offered.seq, offered.value, held.seq, held.value
            FROM offered LEFT JOIN held USING ({_KEY}) WHERE workspace = ? AND (held.seq IS NULL
            OR held.value IS NOT offered.value OR NOT offered.numbered_here AND offered.seq > held.seq)""",
            (self._number,),
        )
        for table, id, seq, value, held_seq, held_value in rows:
            record = Record(table, id, self.workspace, seq, value)
            if held_seq is None or record.beats(record._replace(seq=held_seq, value=held_value)):
                yield record
            else:
                self.outdated += 1

    def _find(self, side: str, key: Key) -> Record | None:
        return next(self._select(side, "kind = ? AND id = ?", *key), None)

    def _select(self, side: str, condition: str, *arguments: str) -> Iterator[Record]:
        query = f"SELECT kind, id, seq, value FROM {side} WHERE workspace = ? AND {condition}"
        for table, id, seq, value in self._connection.execute(query, (self._number, *arguments)):
            yield Record(table, id, self.workspace, seq, value)


def _wins_tie(value: str | None, other: str | None) -> bool:
    return Record("", "", "", 0, value).beats(Record("", "", "", 0, other))
