"""The parts that the vector pipeline keeps its data in, chosen from the settings."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any

from notion_search_assets.mirror.store import Mirror
from notion_search_assets.model.pages import Page
from notion_search_assets.storage.extras import require_extra
from notion_search_assets.storage.home import Home
from notion_search_assets.vector.cache import EmbeddingCache
from notion_search_assets.vector.generations import Generation, Models, Namespace
from notion_search_assets.vector.lance import LanceStore
from notion_search_assets.vector.ledger import Ledger
from notion_search_assets.vector.page_state import PageStates, SqlPageStates
from notion_search_assets.vector.store import ABSENT, VectorStore


def open_store(home: Home) -> VectorStore:
    if not home.settings.turbopuffer.api_key:
        return LanceStore(home.vectors, home.settings.s3)
    require_extra("turbopuffer")
    from notion_search_assets.vector.turbopuffer import TurbopufferStore

    return TurbopufferStore(home.settings.turbopuffer)


def open_page_states(home: Home) -> PageStates:
    if not home.settings.dynamodb.table:
        return SqlPageStates(home.database("vectors"))
    from notion_search_assets.vector.dynamodb import DynamoPageStates

    return DynamoPageStates(home.settings.dynamodb)


def open_ledger(home: Home) -> Ledger:
    return Ledger(home.database("vectors"))


class Backends:
    """Threads may share one. A pickled copy opens its own connections."""

    def __init__(self, home: Home, models: Models | None = None) -> None:
        self.home = home
        self.models = models or Models(home)
        self.mirror = Mirror(home)
        self.ledger = open_ledger(home)
        self.store = open_store(home)
        self.states = open_page_states(home)
        self.cache = EmbeddingCache(home.database("embeddings"))
        self.last_read: tuple[tuple[str, int], Mapping[str, Page | None]] = (("", 0), {})
        """The pages last read from the mirror, after their workspace and its revision."""
        self._locked: set[tuple[int, str]] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return (Backends, (self.home, self.models))

    @cached_property
    def configured(self) -> Generation:
        settings = self.home.settings.vector
        identity = self.models.identity(settings.model)
        return Generation(model=settings.model, identity=identity, chunk_tokens=settings.chunk_tokens)

    def stamp(self, namespace: Namespace) -> str:
        """Differs after either the store or the page state is lost or replaced."""
        stamp = self.store.stamp(namespace)
        return stamp if stamp == ABSENT else stamp + self.states.identity()

    def embedding_lock(self, namespace: Namespace) -> AbstractContextManager[None]:
        """Two processes that meet the same text would otherwise both embed it."""
        return self.home.lock(f"embedding-{namespace.generation.identity}-{namespace.workspace}")

    @contextmanager
    def lock(self, workspace: str) -> Iterator[None]:
        """The turn to change a workspace's namespaces. Re-entrant, and never held while embedding."""
        holder = (threading.get_ident(), workspace)
        if holder in self._locked:
            yield
            return
        with self.home.lock(f"vectors-{workspace}"):
            self._locked.add(holder)
            try:
                yield
            finally:
                self._locked.remove(holder)
