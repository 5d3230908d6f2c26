"""A user's own embedder, such as a hosted API, in place of a model that the product runs."""

import re
from collections.abc import Callable, Sequence
from itertools import batched
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from notion_search_assets.lake.user_code import load_named
from notion_search_assets.model.errors import SearchError
from notion_search_assets.vector.embedding.protocol import Tokens, Vectors

_NAME = re.compile(r"[\w.]+:[\w.]+")
_BATCH = 64
_BYTES_PER_TOKEN = 4


@runtime_checkable
class TextEmbedder(Protocol):
    """Threads share one. Vectors may have any length but zero: they are normalized for you."""

    @property
    def identity(self) -> str:
        """Change it whenever the vectors change. The next build then embeds everything again."""

    @property
    def dimensions(self) -> int: ...

    def embed_documents(self, texts: Sequence[str]) -> ArrayLike:
        """One vector for each of up to 64 texts, in order."""

    def embed_query(self, text: str) -> ArrayLike: ...


def is_hosted(model: str) -> bool:
    """Whether `vector.model` is a `module:name`, which no model's name or absolute path can be."""
    return bool(_NAME.fullmatch(model))


class EstimatingTokenizer:
    """Needs none of the user's code, so neither do the Spark tasks that chunk."""

    window = 2**31
    overhead = 0

    def count(self, texts: Sequence[str]) -> list[int]:
        return [
            sum(-(-len(word.encode(errors="replace")) // _BYTES_PER_TOKEN) for word in text.split())
            for text in texts
        ]

    def document_inputs(self, texts: Sequence[str]) -> None:
        return None


class HostedEmbedder:
    """Lets no vector through that would spoil a namespace or the embedding cache."""

    def __init__(self, model: str) -> None:
        own = load_named("vector.model", model)
        if not (
            isinstance(own, TextEmbedder)
            and not isinstance(own, type)
            and isinstance(own.identity, str)
            and isinstance(own.dimensions, int)
            and own.dimensions > 0
        ):
            raise SearchError(
                f"vector.model names {model!r}, which is no TextEmbedder. It must be an object with a string "
                "identity, a positive number of dimensions, embed_documents and embed_query."
            )
        self._own = own
        self.model, self.dimensions, self.tokenizer = model, own.dimensions, EstimatingTokenizer()
        self.identity = f"{own.identity}/{own.dimensions}"

    def embed_documents(self, texts: Sequence[str], tokens: Tokens | None = None) -> Vectors:
        parts = [self._documents(batch) for batch in batched(texts, _BATCH)]
        return np.concatenate([np.empty((0, self.dimensions), np.float32), *parts])

    def embed_query(self, text: str) -> Vectors:
        return self._checked(lambda: self._own.embed_query(text), (self.dimensions,))

    def _documents(self, texts: Sequence[str]) -> Vectors:
        return self._checked(lambda: self._own.embed_documents(texts), (len(texts), self.dimensions))

    def _checked(self, embed: Callable[[], ArrayLike], shape: tuple[int, ...]) -> Vectors:
        try:
            vectors = np.asarray(embed(), np.float64)
        except Exception as error:
            raise self._failure(f"failed with {error!r:.300}") from error
        if vectors.shape != shape:
            raise self._failure(f"gave vectors of shape {vectors.shape}, not {shape}")
        lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
        if not (np.isfinite(lengths).all() and lengths.all()):
            raise self._failure("gave a vector that is zero, or holds NaN or infinity")
        return np.asarray(vectors / lengths, np.float32)

    def _failure(self, cause: str) -> SearchError:
        return SearchError(f"The embedder {self.model} {cause}. Fix it, then run the command again.")
