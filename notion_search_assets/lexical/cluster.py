"""Reaching the cluster that holds a build, and the few requests that several steps share."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import batched
from typing import Any
from urllib.parse import urlsplit

from notion_search_assets.engine.client import (
    ApiError,
    BulkIndexError,
    Engine,
    OrjsonSerializer,
    ScanError,
    connect,
    explained_failures,
)
from notion_search_assets.model.errors import SearchError
from notion_search_assets.services.opensearch import ensure_engine
from notion_search_assets.settings import Cluster
from notion_search_assets.storage.home import Home

_LONG_SECONDS = 24 * 3600
# The engine takes a request line of 4 KB.
_NAMES_PER_URL = 30
_CREATE_BLOCK, _BLOCK_SECONDS = "10", 60

_client = lru_cache(maxsize=16)(connect)


def address_of(cluster: Cluster) -> str | None:
    """The cluster's URL without any credentials in it."""
    if cluster.url is None:
        return None
    url = urlsplit(cluster.url)
    return url._replace(netloc=url.netloc.rpartition("@")[2]).geturl().rstrip("/")


def engine_at(home: Home, address: str | None, serializer: OrjsonSerializer | None = None) -> Engine:
    """A shared client, which callers leave open. Credentials go only to the URL that they were set for."""
    return _client(_cluster_at(home, address), serializer)


def _cluster_at(home: Home, address: str | None) -> Cluster:
    if address is None:
        return Cluster(url=ensure_engine(home))
    for known in (home.settings.engine, *home.settings.engine.other_clusters):
        if address_of(known) == address:
            return Cluster(**{name: getattr(known, name) for name in Cluster.model_fields})
    return Cluster(url=address)


@contextmanager
def explained(engine: Engine, doing: str) -> Iterator[Engine]:
    """Turns any failed request into a `SearchError`. `doing` completes "The search engine failed to"."""
    try:
        with explained_failures(engine):
            yield engine
    except (ApiError, BulkIndexError, ScanError) as error:
        cause = cause_of(error.body) if isinstance(error, ApiError) else error
        raise SearchError(
            f"The search engine failed to {doing} ({cause}). Fix that, then run the command again."
        ) from error


def cause_of(failure: Any) -> str:
    """The chain of reasons in a response, or in one of its items."""
    if not isinstance(failure, dict):
        return str(failure)
    if "error" in failure:
        return cause_of(failure["error"])
    if failure.get("failures"):
        return cause_of(failure["failures"][0].get("cause") or failure["failures"][0].get("reason"))
    cause = f"{failure.get('type')}: {failure.get('reason')}"
    return f"{cause}; {cause_of(failure['caused_by'])}" if "caused_by" in failure else cause


def patient(engine: Engine) -> Engine:
    """For a request that lasts as long as its data needs, and must not be sent twice."""
    return engine.options(request_timeout=_LONG_SECONDS, max_retries=0)


def in_urls(names: Sequence[str]) -> Iterator[Sequence[str]]:
    return batched(names, _NAMES_PER_URL)


def refresh_indices(engine: Engine, names: Sequence[str]) -> None:
    for some in in_urls(names):
        shards = engine.indices.refresh(index=some)["_shards"]
        if shards["failed"]:
            raise SearchError(f"A shard failed to refresh ({cause_of(shards)}). Check the cluster's health.")


def await_room(engine: Engine) -> None:
    """After a full disk, OpenSearch refuses new indices until it next looks at its disks."""
    deadline = time.monotonic() + _BLOCK_SECONDS
    while time.monotonic() < deadline:
        if _CREATE_BLOCK not in engine.cluster.state(metric="blocks")["blocks"].get("global", ()):
            return
        time.sleep(1)


def delete_indices(engine: Engine, names: Sequence[str]) -> None:
    for some in in_urls(names):
        engine.indices.delete(index=some, ignore_unavailable=True)


def indices_behind(engine: Engine, alias: str) -> set[str]:
    return set(engine.indices.get_alias(name=alias)) if engine.indices.exists_alias(name=alias) else set()


def move_aliases(engine: Engine, targets: Mapping[str, Sequence[str]], **options: Any) -> None:
    """Points each alias at its indices and at no others, all in one step."""
    actions: list[dict[str, Any]] = []
    for alias, indices in targets.items():
        former = indices_behind(engine, alias).difference(indices)
        actions += [{"remove": {"index": index, "alias": alias}} for index in sorted(former)]
        actions += [{"add": {"index": index, "alias": alias, **options}} for index in indices]
    if not engine.indices.update_aliases(actions=actions)["acknowledged"]:
        raise SearchError("Not every node has confirmed the move of the aliases. Run the command again.")
