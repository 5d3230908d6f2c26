"""Externally versioned bulk requests, sent again until every item has an answer that will not change."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from time import monotonic, sleep
from typing import Any, NamedTuple

import orjson

from notion_search_assets.engine.client import (
    ApiError,
    ConnectionTimeout,
    Engine,
    EngineConnectionError,
    TransportError,
)
from notion_search_assets.lexical.cluster import cause_of, explained, refresh_indices
from notion_search_assets.model.batches import batched_by_size
from notion_search_assets.model.envelope import cut_line
from notion_search_assets.model.errors import SearchError

log = logging.getLogger(__name__)

RETRY_SECONDS = 120.0
BATCH_BYTES = 2 * 2**20
MAX_DOCUMENT_ID_BYTES = 512
_MAX_SOURCE_MB = 64
_CONFLICT = 409
_PASSING_STATUSES = (429, 502, 503, 504)


class EngineUnavailable(SearchError):
    """The engine took no writes for the whole retry period. The same write may succeed later."""


class TargetMissing(SearchError):
    """The alias or index that an operation names does not exist."""


class Operation(NamedTuple):
    target: str
    id: str
    routing: str | None
    version: int
    source: bytes

    def has_valid_id(self) -> bool:
        return 0 < len(self.id.encode()) <= MAX_DOCUMENT_ID_BYTES


class Refusal(NamedTuple):
    operation: Operation
    cause: str


def operations_of(index: str, lines: Iterable[bytes]) -> Iterator[Operation]:
    """From lines of `Document.to_json`."""
    for head, source in map(cut_line, lines):
        yield Operation(index, head["id"], head["routing"], head["version"], source)


def takes_all(engine: Engine, index: str, lines: Sequence[bytes]) -> bool:
    """The quick way, with nothing parsed on either side. If it fails, `send` finds out why."""
    if max(map(len, lines)) > _MAX_SOURCE_MB * 2**20:
        return False
    parts: list[bytes] = []
    for line in lines:
        # A line begins with its id, routing and version, as an action does.
        head, _, rest = line.partition(b',"deleted":')
        source = rest.partition(b',"source":')[2]
        parts += (b'{"index":{"version_type":"external","_', head[2:], b"}}\n", source[:-1], b"\n")
    try:
        answer = engine.bulk(index=index, operations=b"".join(parts), filter_path="errors")  # type: ignore[arg-type]
    except ApiError, TransportError:
        return False
    return not answer["errors"]


def in_batches(operations: Iterable[Operation]) -> Iterator[list[Operation]]:
    return batched_by_size(operations, BATCH_BYTES, lambda operation: len(operation.source) + 200)


def send(
    engine: Callable[[], Engine],
    operations: Sequence[Operation],
    *,
    version_type: str = "external",
    refresh: bool = False,
    require_alias: bool = True,
) -> list[Refusal]:
    """Returns what the mappings refuse. A version conflict is a success: a newer copy is there.

    `engine` is called for each attempt, since a node that restarts may change its port.
    """
    pending, refusals = [], []
    for operation in operations:
        # The engine would answer these two by refusing the whole request.
        if not operation.has_valid_id():
            refusals.append(Refusal(operation, f"An id must have 1 to {MAX_DOCUMENT_ID_BYTES} bytes."))
        elif len(operation.source) > _MAX_SOURCE_MB * 2**20:
            refusals.append(Refusal(operation, f"A document may have at most {_MAX_SOURCE_MB} MB."))
        else:
            pending.append(operation)
    deadline, pause = monotonic() + RETRY_SECONDS, 0.02
    while pending:
        with explained(engine(), "take a write") as client:
            failures = _attempt(client, pending, version_type, refresh, require_alias)
        refusals += [Refusal(operation, cause) for operation, cause, passing in failures if not passing]
        pending = [operation for operation, _, passing in failures if passing]
        if pending:
            cause = next(cause for _, cause, passing in failures if passing)
            if monotonic() + pause > deadline:
                raise EngineUnavailable(
                    f"The search engine took no writes for {RETRY_SECONDS:.0f} s ({cause}). "
                    "Check its health and free disk, then run the command again."
                )
            if pause > 1:
                log.info("The search engine is not taking writes (%s). Trying again", cause)
            sleep(pause)
            pause = min(2 * pause, 5)
    return refusals


def _attempt(
    engine: Engine, operations: Sequence[Operation], version_type: str, refresh: bool, require_alias: bool
) -> list[tuple[Operation, str, bool]]:
    """The operations that failed, each with its cause and whether that may pass."""
    try:
        items = engine.bulk(
            operations=_body(operations, version_type),  # type: ignore[arg-type]
            refresh=refresh,
            require_alias=require_alias,
            filter_path="items.*.status,items.*.error",
        )["items"]
        outcomes = zip(operations, (item["index"] for item in items), strict=True)
        failed = [(operation, outcome) for operation, outcome in outcomes if "error" in outcome]
        # A write can be on its way to an index that its alias has just left, and that is then deleted.
        for target in _targets(failed, status=404):
            if not engine.indices.exists_alias(name=target):
                raise TargetMissing(f"{target} is missing from the engine. Run `notion-search build`.")
        # A shard that took no write is not refreshed, though the copies that won may be unrefreshed.
        if refresh:
            refresh_indices(engine, _targets(failed, status=_CONFLICT))
    except (ApiError, EngineConnectionError, ConnectionTimeout) as error:
        if isinstance(error, ApiError) and error.status_code not in _PASSING_STATUSES:
            raise
        return [(operation, str(error), True) for operation in operations]
    return [
        (operation, cause_of(outcome), _may_pass(outcome))
        for operation, outcome in failed
        if outcome["status"] != _CONFLICT
    ]


def _targets(failed: Iterable[tuple[Operation, dict[str, Any]]], status: int) -> list[str]:
    return sorted({operation.target for operation, outcome in failed if outcome["status"] == status})


def _may_pass(outcome: dict[str, Any]) -> bool:
    # Only a 400 can be the document's own fault.
    return bool(outcome["status"] != 400 or outcome["error"]["type"] == "index_closed_exception")


def _body(operations: Iterable[Operation], version_type: str) -> bytes:
    lines: list[bytes] = []
    for target, id_, routing, version, source in operations:
        action = {
            "_index": target,
            "_id": id_,
            "routing": routing,
            "version": version,
            "version_type": version_type,
        }
        lines += (orjson.dumps({"index": action}), source)
    return b"\n".join([*lines, b""])
