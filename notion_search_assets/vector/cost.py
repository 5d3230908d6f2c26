"""What a change to the vectors took."""

from dataclasses import astuple, dataclass, replace


@dataclass(frozen=True)
class Cost:
    """`chunks_reused` counts chunks of changed pages that needed neither the embedder nor a patch."""

    chunks_embedded: int = 0
    tokens_embedded: int = 0
    chunks_reused: int = 0
    chunks_patched: int = 0
    chunks_deleted: int = 0

    def __add__(self, other: Cost) -> Cost:
        return Cost(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    def less_reused(self, chunks: int) -> Cost:
        """The writer finds every vector in the cache, and cannot tell which were embedded just for it."""
        return replace(self, chunks_reused=max(self.chunks_reused - chunks, 0))
