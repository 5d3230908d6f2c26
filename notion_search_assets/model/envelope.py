"""The document envelope: all that the keyword pipeline knows of what it indexes."""

from typing import Any, NamedTuple

import orjson

SNAPSHOT_VERSION = 1
"""The version of a document built from the lake. Live revisions count microseconds, so any of them wins."""

TOMBSTONE_FIELD = "tombstone"
TOMBSTONE: dict[str, Any] = {TOMBSTONE_FIELD: True}


class Document(NamedTuple):
    """`deleted` selects the index family. `inputs` is a digest of what the document was made from."""

    id: str
    routing: str | None
    version: int
    deleted: bool
    source: dict[str, Any]
    inputs: str | None = None

    def to_json(self) -> bytes:
        """One JSONL line, without its line end. `source` comes last, so a reader can cut it out unparsed."""
        return orjson.dumps(
            {
                "id": self.id,
                "routing": self.routing,
                "version": self.version,
                "deleted": self.deleted,
                "inputs": self.inputs,
                "source": self.source,
            }
        )

    @classmethod
    def from_json(cls, line: bytes) -> Document:
        """Reads a line that `to_json` wrote."""
        return cls(**orjson.loads(line))


def cut_line(line: bytes) -> tuple[dict[str, Any], bytes]:
    """The envelope's fields of a line of `Document.to_json`, and its source, unparsed."""
    head, _, source = line.partition(b',"source":')
    return orjson.loads(head + b"}"), source[:-1]
