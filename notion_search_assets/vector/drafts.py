"""The work that needs a model, all done outside the workspace's lock: chunking, and embedding."""

from collections.abc import Iterable
from functools import partial
from itertools import batched

import numpy as np

from notion_search_assets.model.errors import SearchError
from notion_search_assets.vector.backends import Backends
from notion_search_assets.vector.chunker import choose_layout
from notion_search_assets.vector.cost import Cost
from notion_search_assets.vector.embedding.protocol import Embedder, Vectors
from notion_search_assets.vector.generations import Namespace
from notion_search_assets.vector.page_state import PageState
from notion_search_assets.vector.page_text import PageText
from notion_search_assets.vector.plan import Draft
from notion_search_assets.vector.truth import Truth

# The most work that a kill can lose.
_TEXTS_AT_ONCE = 256


def draft_pages(backends: Backends, namespace: Namespace, truth: Truth) -> dict[str, Draft]:
    generation = namespace.generation
    states = backends.states.get(namespace, truth.pages)
    embedded = partial(backends.cache.holding, namespace)
    drafts = {}
    for page in filter(None, truth.pages.values()):
        text, layout = PageText(page), states.get(page.id, PageState()).layout
        chunks = text.cut(layout)
        if chunks is None:
            tokenizer = backends.models.tokenizer(generation)
            layout = choose_layout(text, tokenizer, generation.chunk_tokens, layout, embedded)
            chunks = text.cut(layout)
            assert chunks is not None
        drafts[page.id] = Draft(layout, chunks, truth.revision)
    return drafts


def embed_missing(backends: Backends, namespace: Namespace, texts: Iterable[tuple[str, str]]) -> Cost:
    """Fills the cache with those texts, each given after its hash, that it lacks."""
    cost = Cost()
    for batch in map(dict, batched(texts, _TEXTS_AT_ONCE)):
        with backends.embedding_lock(namespace):
            if namespace.workspace in backends.mirror.lake.erased:
                break
            cached = backends.cache.holding(namespace, batch)
            new = {text_hash: text for text_hash, text in batch.items() if text_hash not in cached}
            if not new:
                continue
            embedder = backends.models.embedder(namespace.generation)
            vectors = checked(embedder, embedder.embed_documents(list(new.values())), len(new))
            backends.cache.add(namespace, list(new), vectors)
        cost += Cost(len(new), sum(embedder.tokenizer.count(list(new.values()))))
    return cost


def checked(embedder: Embedder, vectors: Vectors, texts: int) -> Vectors:
    if len(vectors) != texts or not np.isfinite(vectors).all():
        raise SearchError(
            f"The model {embedder.model} did not give a finite vector for each text. "
            "Set vector.runtime or vector.model to another, then run the command again."
        )
    return vectors
