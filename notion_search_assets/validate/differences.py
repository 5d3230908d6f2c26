"""How two copies of a document differ, value by value, and which differences are accepted. Pure."""

import glob
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import takewhile
from operator import eq
from typing import Any, Literal, NamedTuple

import orjson

from notion_search_assets.model.envelope import Document
from notion_search_assets.settings import AcceptedDifference

ROUTING_FIELD, FAMILY_FIELD, DOCUMENT_FIELD = "_routing", "_deleted", "_document"

Kind = Literal["order", "added", "removed", "changed"]

_ABSENT: Any = object()
_EXCERPT = 120
_LEAD_IN = 30


class Difference(NamedTuple):
    field: str
    kind: Kind
    candidate: Any = _ABSENT
    reference: Any = _ABSENT

    def is_accepted(self, accepted: Iterable[AcceptedDifference]) -> bool:
        """A pattern that names an object covers the fields within it."""
        return any(
            fnmatchcase(self.field, entry.field) or fnmatchcase(self.field, f"{entry.field}.*")
            for entry in accepted
            if entry.kind in ("any", self.kind)
        )

    def accepting_toml(self) -> str:
        field = _visible(orjson.dumps(glob.escape(self.field)).decode())
        kind = "any" if self.kind == "changed" else self.kind
        return f'[[validation.accepted]]\nfield = {field}\nkind = "{kind}"'

    def excerpts(self) -> tuple[str, str]:
        """Both values as JSON, cut to the part where they start to differ."""
        new, old = (
            "(absent)" if value is _ABSENT else orjson.dumps(value).decode()
            for value in (self.candidate, self.reference)
        )
        if unicodedata.normalize("NFC", new) == unicodedata.normalize("NFC", old):
            # They would look the same.
            new, old = (text.encode("ascii", "backslashreplace").decode() for text in (new, old))
        shared = sum(1 for _ in takewhile(bool, map(eq, new, old, strict=False)))
        start = max(0, shared - _LEAD_IN) if max(len(new), len(old)) > _EXCERPT else 0
        return _cut(new, start), _cut(old, start)


def document_differences(candidate: Document, reference: Document) -> Iterator[Difference]:
    """Versions are left out: they say when a document was made, not what it holds."""
    yield from _compare(ROUTING_FIELD, candidate.routing or _ABSENT, reference.routing or _ABSENT)
    yield from _compare(FAMILY_FIELD, candidate.deleted, reference.deleted)
    yield from _compare_fields("", candidate.source, reference.source)


class Mask:
    """Strips documents of all that accepted differences may touch, so that what still differs is a fault."""

    def __init__(self, accepted: Collection[AcceptedDifference]) -> None:
        def accepts(field: str, *kinds: Kind) -> bool:
            return any(Difference(field, kind).is_accepted(accepted) for kind in kinds)

        self._ignores = lru_cache(4096)(lambda field: accepts(field, "added", "removed"))
        self._sorts = lru_cache(4096)(lambda field: accepts(field, "order"))

    def view(self, document: Document) -> bytes:
        place = {ROUTING_FIELD: document.routing, FAMILY_FIELD: document.deleted}
        return orjson.dumps([self._fields("", place), self._fields("", document.source)])

    def _fields(self, prefix: str, fields: dict[str, Any]) -> dict[str, Any]:
        names = (name for name in sorted(fields) if not self._ignores(prefix + name))
        return {name: value for name in names if (value := self._value(prefix + name, fields[name])) != {}}

    def _value(self, field: str, value: Any) -> Any:
        if isinstance(value, dict):
            return self._fields(f"{field}.", value)
        if isinstance(value, list):
            items = [self._value(field, item) for item in value]
            return sorted(items, key=orjson.dumps) if self._sorts(field) else items
        return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else value


def kind_label(kind: object) -> str:
    """The type that the documents of an extra kind are counted under."""
    return f"{kind} (kind)"


def vanished_document(type: str) -> Difference:
    return Difference(f"{DOCUMENT_FIELD}.{type}", "removed", reference="present")


def extension_changes(now: Collection[str], before: Collection[str]) -> list[AcceptedDifference]:
    """What adding and removing extensions explains, given their names in both builds."""
    added = [name for name in now if name not in before]
    removed = [name for name in before if name not in now]
    removed += [vanished_document(kind_label(name)).field for name in removed]
    return [
        *(AcceptedDifference(field=glob.escape(field), kind="added") for field in added),
        *(AcceptedDifference(field=glob.escape(field), kind="removed") for field in removed),
    ]


def _compare_fields(prefix: str, new: dict[str, Any], old: dict[str, Any]) -> Iterator[Difference]:
    for name in sorted(new.keys() | old.keys()):
        yield from _compare(prefix + name, new.get(name, _ABSENT), old.get(name, _ABSENT))


def _compare(field: str, new: Any, old: Any) -> Iterator[Difference]:
    if _comparable(new) == _comparable(old):
        return
    fields: list[Any] = [{} if value is _ABSENT else value for value in (new, old)]
    if _all_objects(fields) and any(fields):
        yield from _compare_fields(f"{field}.", *fields)
    elif new is _ABSENT or old is _ABSENT:
        yield Difference(field, "removed" if new is _ABSENT else "added", new, old)
    elif not (isinstance(new, list) and isinstance(old, list) and len(new) == len(old)):
        yield Difference(field, "changed", new, old)
    elif Counter(map(_comparable, new)) == Counter(map(_comparable, old)):
        yield Difference(field, "order", new, old)
    elif _all_objects(new + old):
        for new_item, old_item in zip(new, old, strict=True):
            yield from _compare_fields(f"{field}.", new_item, old_item)
    else:
        yield Difference(field, "changed", new, old)


def _all_objects(values: list[Any]) -> bool:
    return all(isinstance(value, dict) for value in values)


def _comparable(value: Any) -> Hashable:
    """Equal where the JSON values are: 1 is 1.0, but unlike in Python it is not true."""
    if isinstance(value, dict):
        return frozenset(zip(value, map(_comparable, value.values()), strict=True))
    if isinstance(value, list):
        return (list, *map(_comparable, value))
    return (type(value) is bool, value)


def _cut(text: str, start: int) -> str:
    end = start + _EXCERPT
    return ("…" if start else "") + _visible(text[start:end]) + ("…" if len(text) > end else "")


def _visible(text: str) -> str:
    """Spells out what a terminal would obey or a reader would miss, in escapes that TOML also takes."""
    return "".join(
        char if char.isprintable() else f"\\u{ord(char):04x}" if char <= "\uffff" else f"\\U{ord(char):08x}"
        for char in text
    )
