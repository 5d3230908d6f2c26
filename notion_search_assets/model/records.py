"""The one kind of record that the lake, JSON Lines input and the change topic carry."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import orjson
import xxhash

TABLES = frozenset({"block", "collection", "space", "team", "notion_user"})
# Three of them must fit one entry of an index in PostgreSQL, and one a sort key in DynamoDB.
MAX_ID_BYTES = 800
MAX_VALUE_BYTES = 16 * 2**20

_ESCAPE = re.compile(r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
_UNDECODED = re.compile(r"[\0\udc80-\udcff]")

Key = tuple[str, str]
"""A record's table and id, within one workspace."""
Value = dict[str, Any]

# Fields that decide who reads a block, or whether anyone does. A wrong type there cannot be guessed around.
_STRUCTURE: dict[str, tuple[type, str]] = {
    "type": (str, "a string"),
    "alive": (bool, "true or false"),
    "parent_table": (str, "a string"),
    "parent_id": (str, "a string"),
    "permissions": (list, "a list"),
    "permission_groups": (list, "a list"),
    "membership": (list, "a list"),
}


class BadRecord(ValueError):
    """A record that cannot be used. The message is the cause."""


class Rejection(NamedTuple):
    """Input that was set aside: where it stood, why, and enough of it to recognise it."""

    origin: str
    line: int | None
    cause: str
    excerpt: str = ""


class Record(NamedTuple):
    """One copy of one row. `value` is JSON text, or None for a hard delete."""

    table: str
    id: str
    space_id: str
    seq: int
    value: str | None

    @property
    def key(self) -> Key:
        return (self.table, self.id)

    def parsed(self) -> Value | None:
        return None if self.value is None else orjson.loads(self.value)

    def rank(self) -> tuple[int, bool, int]:
        """Of two copies the higher rank wins: by `seq`, then a hard delete, then the content hash."""
        content = 0 if self.value is None else xxhash.xxh64_intdigest(_canonical(self.parsed()))
        return (self.seq, self.value is None, content)

    def beats(self, other: Record) -> bool:
        if self.seq != other.seq:
            return self.seq > other.seq
        return self.value != other.value and self.rank() > other.rank()

    def to_json(self) -> bytes:
        value = None if self.value is None else orjson.Fragment(self.value)
        return orjson.dumps(self._asdict() | {"value": value})


def latest_copies(records: Iterable[Record]) -> dict[Key, Record]:
    """The winning copy of each record of one workspace."""
    latest: dict[Key, Record] = {}
    for record in records:
        held = latest.get(record.key)
        if held is None or record.beats(held):
            latest[record.key] = record
    return latest


def make_record(table: Any, id: Any, space_id: Any, seq: Any, value: Any) -> Record:
    """A checked record, from a row given as an object, as JSON text or as None."""
    value = _checked_value(table, id, space_id, seq, value)
    if value is None:
        return Record(table, id, space_id, seq, None)
    text = _canonical(value)
    if len(text) > MAX_VALUE_BYTES:
        raise BadRecord(f"value holds {len(text):,} bytes, and the limit is {MAX_VALUE_BYTES:,}")
    return Record(table, id, space_id, seq, text.decode())


def _checked_value(table: Any, id: Any, space_id: Any, seq: Any, value: Any) -> Value | None:
    """The parsed row of a record whose fields are all usable. Raises `BadRecord` otherwise."""
    if not isinstance(table, str) or table not in TABLES:
        raise BadRecord(f"table must be one of {', '.join(sorted(TABLES))}, not {table!r:.60}")
    for name, text in (("id", id), ("space_id", space_id)):
        if not is_id(text):
            raise BadRecord(f"{name} must be text of 1 to {MAX_ID_BYTES:,} bytes, without NUL: {text!r:.60}")
    if type(seq) is not int or not -(2**63) <= seq < 2**63:
        raise BadRecord(f"seq must be a 64-bit whole number, not {seq!r:.60}")
    if isinstance(value, str):
        value = parse_part(value, "value")
    if value is None:
        return None
    if not isinstance(value, dict):
        raise BadRecord("value must be an object, or null for a hard delete")
    for name, (kind, wording) in _STRUCTURE.items():
        field = value.get(name)
        if field is not None and not isinstance(field, kind):
            raise BadRecord(f"value.{name} must be {wording}, not {field!r:.60}")
    return value


def record_from_fields(fields: Any, next_seq: Callable[[], int] | None = None) -> Record:
    """A checked record from its JSON object. `next_seq` numbers one that has no `seq`."""
    if not isinstance(fields, dict):
        raise BadRecord("a record must be a JSON object")
    if "value" not in fields:
        raise BadRecord("value is missing; a hard delete needs an explicit null")
    seq = fields.get("seq")
    if seq is None and next_seq is not None:
        seq = next_seq()
    return make_record(fields.get("table"), fields.get("id"), fields.get("space_id"), seq, fields["value"])


def record_from_json(line: bytes | str, next_seq: Callable[[], int] | None = None) -> Record:
    return record_from_fields(parse_part(line, "the record"), next_seq)


def is_id(text: object) -> bool:
    if not isinstance(text, str) or "\0" in text:
        return False
    try:
        return 0 < len(text.encode()) <= MAX_ID_BYTES
    except UnicodeEncodeError:
        return False


def parse_json(text: bytes | str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        cause = f"not valid JSON: {error}"
    if isinstance(text, bytes):
        text = text.decode(errors="surrogateescape")
    if _UNDECODED.search(text):
        raise BadRecord("not valid JSON, since it is not UTF-8 text; save it as UTF-8")
    # JavaScript writes half of an emoji when it cuts a string. That should not cost the whole record.
    mended = _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text)
    if mended == text:
        raise BadRecord(cause)
    return parse_json(mended)


def parse_part(text: bytes | str, what: str) -> Any:
    try:
        return parse_json(text)
    except BadRecord as cause:
        raise BadRecord(f"{what} is {cause}") from None


def _canonical(value: Value | None) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError as error:
        raise BadRecord(f"value cannot be stored as JSON: {error}") from None
