"""Reading many documents without parsing them, which would be most of an audit's time."""

from typing import Any, TypedDict

import msgspec
from elasticsearch.serializer import OrjsonSerializer


class RawHit(msgspec.Struct, rename="_{}".format, gc=False):
    """`source` has the bytes that were indexed. The search must ask for `version` and sequence numbers."""

    id: str
    version: int
    seq_no: int
    source: msgspec.Raw
    routing: str | None = None


class _Hits(TypedDict):
    hits: list[RawHit]


class _Answer(TypedDict, total=False):
    hits: _Hits
    _scroll_id: str
    _shards: Any
    error: Any
    message: Any


class _RawHitSerializer(OrjsonSerializer):
    _decoder = msgspec.json.Decoder(_Answer)

    def json_loads(self, data: bytes) -> Any:
        return self._decoder.decode(data)


RAW_HITS = _RawHitSerializer()
"""The serializer of a client that does nothing but `scan`."""
