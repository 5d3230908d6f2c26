"""What the writer and search ask of a vector store."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from notion_search_assets.model.errors import SearchError
from notion_search_assets.vector.chunks import Chunk, Metadata
from notion_search_assets.vector.embedding.protocol import Vectors
from notion_search_assets.vector.filters import Filters
from notion_search_assets.vector.generations import Namespace

ABSENT = ""
"""The stamp of a namespace that was never written."""


class Unreadable(SearchError):
    """A namespace that exists, and cannot be read or written."""


class ChunkMatch(NamedTuple):
    """`score` is the cosine. `title` and `source` are empty if the chunk has readers that its page lacks."""

    page_id: str
    title: str
    source: str
    text: str
    score: float
    vector: Vectors


class Row(NamedTuple):
    chunk: Chunk
    vector: Vectors


class VectorStore(Protocol):
    """Callers take turns to change a namespace. One that does not exist reads as empty."""

    def query(
        self,
        namespace: Namespace,
        vector: Vectors,
        *,
        principals: Collection[str],
        limit: int,
        filters: Filters | None = None,
    ) -> list[ChunkMatch]:
        """The nearest chunks that one of `principals` reads, best first, as of the last finished write."""

    def write(
        self,
        namespace: Namespace,
        *,
        inserts: Sequence[Row],
        patches: Mapping[str, Metadata],
        deletes: Collection[str],
    ) -> None:
        """All go by chunk id. An inserted id is one that the store lacks, or one that is in `deletes` too.

        A patch that finds no row is an error.
        """

    def rows(self, namespace: Namespace, page_ids: Collection[str] | None = None) -> Iterator[Row]:
        """The rows of some pages or of all, with `text_hash` computed from the stored text."""

    def stamp(self, namespace: Namespace) -> str:
        """A cheap value that differs after the namespace is lost and, if it can tell, changed by another."""

    def compact(self, namespace: Namespace, *, erase: bool) -> None:
        """Makes queries fast again after many writes. `erase` also clears deleted rows from the disk."""

    def drop(self, namespace: Namespace) -> None: ...
