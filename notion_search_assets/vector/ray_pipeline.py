"""Onboarding on Ray Data: CPU tasks chunk and tokenize, and stream into a pool of embedding actors."""

import logging
import pickle
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import batched, chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import ray
import xxhash

from notion_search_assets.lake.metadata_cache import CachedWorkspace
from notion_search_assets.model.errors import SearchError, messages_in
from notion_search_assets.services.reach import reach
from notion_search_assets.storage.progress import reported
from notion_search_assets.vector.backends import Backends
from notion_search_assets.vector.cost import Cost
from notion_search_assets.vector.drafts import checked
from notion_search_assets.vector.embedding.protocol import Tokens, Vectors
from notion_search_assets.vector.generations import Generation, Models, Namespace
from notion_search_assets.vector.proposals import Chunked, Work, chunk_pages, propose_with, proposed_pages

log = logging.getLogger(__name__)

_TEXTS_PER_PARCEL = 256
# Ray's default is no limit, under which an actor that always dies holds the build for ever.
_RETRIES = 3


_Row = dict[str, Any]


class _Parcel(NamedTuple):
    """Some texts by workspace and hash, on their way to vectors. A task's first parcel has its `results`."""

    id: str
    texts: dict[tuple[str, str], str]
    results: Sequence[Chunked] = ()
    tokens: Tokens | None = None
    token_count: int = 0
    vectors: Vectors | None = None

    def row(self) -> _Row:
        return {"parcel": pickle.dumps(self)}


def _parcel(row: _Row) -> _Parcel:
    parcel: _Parcel = pickle.loads(row["parcel"])
    return parcel


def onboard_on_ray(backends: Backends, caches: Sequence[CachedWorkspace], keys: Mapping[str, str]) -> Cost:
    """Proposes chunks and fills the embedding cache. Only this process writes there, once for each parcel."""
    cost = Cost()

    def run(tasks: list[list[Work]]) -> Iterator[Chunked]:
        nonlocal cost
        with _connected(str(backends.home.settings.ray.address)):
            rows = reported(_pipeline(backends, tasks).iter_rows(), "%s batches embedded so far")
            for parcel in map(_parcel, rows):
                _store(backends, parcel)
                cost += Cost(len(parcel.texts), parcel.token_count)
                yield from parcel.results

    propose_with(run, backends, caches, keys)
    return cost


def _pipeline(backends: Backends, tasks: list[list[Work]]) -> ray.data.Dataset:
    generation, resources = backends.configured, ray.cluster_resources()
    cpus = int(resources.get("CPU", 1))
    gpus = 0 if backends.home.settings.vector.device == "cpu" else int(resources.get("GPU", 0))
    actors = backends.home.settings.ray.actors or gpus or max(1, cpus * 3 // 4)
    log.info("Embedding on Ray, with %d actors on %s", actors, "GPUs" if gpus else "CPUs")
    restarts: dict[str, Any] = {"max_restarts": _RETRIES, "max_task_retries": _RETRIES}
    # Actors that took every CPU would starve the tasks that feed them.
    share: dict[str, Any] = (
        {"num_gpus": min(1, gpus / actors)} if gpus else {"num_cpus": min(1, (cpus - 1) / actors)}
    )
    return (
        ray.data.from_items([{"task": pickle.dumps(task)} for task in tasks], override_num_blocks=len(tasks))
        .flat_map(partial(_chunk, backends, generation), max_retries=_RETRIES)
        .repartition(target_num_rows_per_block=1)
        .map(_FirstSight, compute=ray.data.ActorPoolStrategy(size=1), num_cpus=0, **restarts)
        .map(partial(_tokenize, backends.models, generation), max_retries=_RETRIES)
        .map(
            _Embed,
            fn_constructor_args=(backends.models, generation),
            compute=ray.data.ActorPoolStrategy(size=actors),
            **share,
            **restarts,
        )
    )


def _chunk(backends: Backends, generation: Generation, row: _Row) -> list[_Row]:
    results = chunk_pages(backends, generation, pickle.loads(row["task"]))
    texts = {
        (workspace, text_hash): text
        for workspace, slices, _ in results
        for part in slices
        for page in proposed_pages(backends.home, part)
        for text_hash, text in page.new.items()
    }
    parcels = (_Parcel(uuid.uuid4().hex, dict(some)) for some in batched(texts.items(), _TEXTS_PER_PARCEL))
    return [parcel.row() for parcel in chain([_Parcel("", {}, results)], parcels)]


class _FirstSight:
    """Leaves a text only in the first parcel that has it, however often Ray sends that parcel."""

    def __init__(self) -> None:
        self._owners: dict[int, str] = {}

    def __call__(self, row: _Row) -> _Row:
        parcel = _parcel(row)
        own = {
            key: text
            for key, text in parcel.texts.items()
            if self._owners.setdefault(xxhash.xxh3_64_intdigest("".join(key).encode()), parcel.id)
            == parcel.id
        }
        return parcel._replace(texts=own).row()


def _tokenize(models: Models, generation: Generation, row: _Row) -> _Row:
    parcel, tokenizer = _parcel(row), models.tokenizer(generation)
    texts = list(parcel.texts.values())
    return parcel._replace(
        tokens=tokenizer.document_inputs(texts), token_count=sum(tokenizer.count(texts))
    ).row()


class _Embed:
    def __init__(self, models: Models, generation: Generation) -> None:
        self._models, self._generation = models, generation

    def __call__(self, row: _Row) -> _Row:
        parcel = _parcel(row)
        if not parcel.texts:
            return row
        embedder, texts = self._models.embedder(self._generation), list(parcel.texts.values())
        vectors = checked(embedder, embedder.embed_documents(texts, parcel.tokens), len(texts))
        return parcel._replace(texts=dict.fromkeys(parcel.texts, ""), tokens=None, vectors=vectors).row()


def _store(backends: Backends, parcel: _Parcel) -> None:
    if parcel.vectors is None:
        return
    start = 0
    for workspace, keys in groupby(parcel.texts, itemgetter(0)):
        hashes = [text_hash for _, text_hash in keys]
        namespace = Namespace(workspace, backends.configured)
        backends.cache.add(namespace, hashes, parcel.vectors[start : start + len(hashes)])
        start += len(hashes)


@contextmanager
def _connected(address: str) -> Iterator[None]:
    """A connection that the caller's program has made is used as it is, and left open."""
    is_ours = not ray.is_initialized()
    try:
        if is_ours:
            reach("Ray", address)  # Ray itself would try for many minutes.
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
            ray.data.DataContext.get_current().enable_progress_bars = False
            logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        yield
    except ray.exceptions.RayError as error:
        cause = next(iter(messages_in(str(error))), str(error).strip().partition("\n")[0])
        raise SearchError(f"Embedding on Ray failed: {cause[:500]}\nWhat was embedded is kept.") from error
    finally:
        if is_ours:
            ray.shutdown()
