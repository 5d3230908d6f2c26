"""Dynamic mapping. A stitched snapshot has the template's mappings, so all fields must be known first."""

import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from notion_search_assets.engine.client import Engine
from notion_search_assets.lexical.builders import lease_builder
from notion_search_assets.lexical.builds import Build
from notion_search_assets.lexical.bulk import in_batches, operations_of, send
from notion_search_assets.lexical.content import is_parsed_object, undotted
from notion_search_assets.model.errors import SearchError
from notion_search_assets.storage.home import Home

# More than one, since the mappings may refuse a document, which then adds no field.
_WITNESSES_PER_FIELD = 5
# Ten times what the engine allows an index by default.
_MAX_FIELDS = 10_000


class _Shape(NamedTuple):
    """A mapped field. Only an object has `fields`, and it takes unmapped ones if it is `open`."""

    fields: dict[str, _Shape]
    open: bool


_UNMAPPED = _Shape({}, open=True)


class Witnesses:
    """Picks out the first few documents that hold each field."""

    def __init__(self, mappings: Mapping[str, Any]) -> None:
        self._shape = _shape_of(mappings, inherited=True)
        self._needed = _may_grow(self._shape)
        self._seen: Counter[tuple[str, ...]] = Counter()

    def picks(self, source: Mapping[str, Any]) -> bool:
        if not self._needed or len(self._seen) > _MAX_FIELDS:
            return False
        rare = {path for path in _paths(source, self._shape, ()) if self._seen[path] < _WITNESSES_PER_FIELD}
        self._seen.update(rare)
        return bool(rare)


def learn_mappings(home: Home, build: Build, witnesses: Iterable[bytes]) -> dict[str, Any]:
    """The mappings that a bulk load ends with. `witnesses` are lines of documents, in the input's order."""
    index = f"learn-{uuid.uuid4().hex}"
    with lease_builder(home) as builder, builder.indices([index], build, {"index.number_of_shards": 1}):
        given = mappings_of(builder.engine, index)
        for batch in in_batches(operations_of(index, witnesses)):
            send(builder.living_engine, batch, require_alias=False)
        learned = mappings_of(builder.engine, index)
    return build.definition.mappings if learned == given else learned


def mappings_of(engine: Engine, index: str) -> dict[str, Any]:
    return dict(engine.indices.get_mapping(index=index)[index]["mappings"])


def demand_same_mappings(engine: Engine, index: str, given: Mapping[str, Any]) -> None:
    """A field that only one shard knows would be stored, and found by no query."""
    types = dict(_types(mappings_of(engine, index)))
    if added := types.keys() - dict(_types(given)).keys():
        field = max(sorted(added), key=len)
        query: dict[str, Any] = {"exists": {"field": field}}
        for path in reversed(types):
            if types[path] == "nested" and field.startswith(f"{path}."):
                query = {"nested": {"path": path, "query": query}}
        hits = engine.search(index=index, query=query, size=1, source=False)
        document = next((f"The document {hit['_id']!r}" for hit in hits["hits"]["hits"]), "A document")
        raise SearchError(
            f"{document} has the field {field!r}, which the mappings lack and no query would find. "
            'Map it, or set "dynamic" to false.'
        )


def _types(mapping: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, str | None]]:
    for name, field in mapping.get("properties", {}).items():
        yield above + name, field.get("type")
        yield from _types(field, f"{above}{name}.")


def _shape_of(mapping: Mapping[str, Any], inherited: bool) -> _Shape:
    if not is_parsed_object(mapping):
        return _Shape({}, open=False)
    is_open = mapping.get("dynamic", inherited) not in (False, "false", "strict")
    fields = undotted(mapping.get("properties", {}))
    return _Shape({name: _shape_of(field, is_open) for name, field in fields.items()}, is_open)


def _may_grow(shape: _Shape) -> bool:
    return shape.open or any(map(_may_grow, shape.fields.values()))


def _paths(value: Any, shape: _Shape, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Mapped fields count too, since `copy_to` may carry them into unmapped ones."""
    if isinstance(value, list):
        for element in value:
            yield from _paths(element, shape, path)
    elif value is not None:
        yield path
        for name, inner in value.items() if isinstance(value, dict) else ():
            if known := shape.fields.get(name, _UNMAPPED if shape.open else None):
                yield from _paths(inner, known, (*path, name))
