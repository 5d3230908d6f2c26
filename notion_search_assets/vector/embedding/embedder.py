"""A prepared model on the runtimes that the settings ask for, once they have proved themselves."""

import logging
import threading
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from notion_search_assets.model.errors import SearchError
from notion_search_assets.vector.embedding.network import TorchRuntime, choose_device, load_network
from notion_search_assets.vector.embedding.prepared import Prepared
from notion_search_assets.vector.embedding.probes import PROBE_DOCUMENTS
from notion_search_assets.vector.embedding.protocol import Tokens, Vectors
from notion_search_assets.vector.embedding.ranking import MIN_COSINE, mean_cosine, rank_graphs
from notion_search_assets.vector.embedding.runtimes import TORCH, OnnxRuntime, Runtime, unit
from notion_search_assets.vector.embedding.tokenizer import ModelTokenizer

log = logging.getLogger(__name__)

_BATCH = 2048
_SAME_COSINE = 0.9999


class ModelEmbedder:
    """Queries stay on the processor, where a search need not wait for torch. Documents may go to a GPU."""

    def __init__(self, prepared: Prepared, tokenizer: ModelTokenizer, runtime: str, device: str) -> None:
        self.model = prepared.model
        self.dimensions = prepared.description.dimensions
        self.tokenizer = tokenizer
        self._prepared = prepared
        self.runtime = self._on_torch("cpu") if runtime == TORCH else self._on_processor(runtime)
        self._device = device if runtime in ("auto", TORCH) else "cpu"
        self._for_documents: Runtime | None = None
        self._choosing = threading.Lock()

    def embed_documents(self, texts: Sequence[str], tokens: Tokens | None = None) -> Vectors:
        vectors = np.empty((len(texts), self.dimensions), dtype=np.float32)
        for start in range(0, len(texts), _BATCH):
            rows, runtime = slice(start, start + _BATCH), self._document_runtime()
            if tokens is not None and self._takes_tokens:
                vectors[rows] = unit(runtime.embed_tokens(tokens[rows]))
            else:
                vectors[rows] = unit(runtime.embed(texts[rows], "document"))
        return vectors

    def embed_query(self, text: str) -> Vectors:
        return np.asarray(unit(self.runtime.embed([text], "query"))[0])

    @cached_property
    def _takes_tokens(self) -> bool:
        """Some networks need more of a text than its tokens, such as where its prompt ends."""
        runtime = self._document_runtime()
        if isinstance(runtime, OnnxRuntime):
            return True
        try:
            from_tokens = unit(runtime.embed_tokens(self.tokenizer.document_inputs(PROBE_DOCUMENTS)))
        except AttributeError, KeyError, TypeError, ValueError:
            return False
        cosines = (from_tokens * unit(runtime.embed(PROBE_DOCUMENTS, "document"))).sum(axis=1)
        return bool(cosines.min() > _SAME_COSINE)

    def _document_runtime(self) -> Runtime:
        with self._choosing:
            if self._for_documents is None:
                device = choose_device(self._device)
                self._for_documents = self.runtime if device == "cpu" else self._on_torch(device)
                log.info("Embedding with %s on %s", self.model, self._for_documents.name)
            return self._for_documents

    def _on_processor(self, wanted: str) -> Runtime:
        cause = "the model cannot be converted"
        for trial in rank_graphs(self._prepared, self.tokenizer):
            if wanted in ("auto", trial.runtime):
                if trial.cosine >= MIN_COSINE:
                    return OnnxRuntime(trial.runtime, self._prepared.folder, self.tokenizer, self.dimensions)
                cause = f"its mean cosine to fp32 is {trial.cosine:.4f} here, below {MIN_COSINE}"
                log.info("Passing over %s: %s", trial.runtime, cause)
        if wanted != "auto":
            raise SearchError(f"{self.model} cannot run on {wanted}: {cause}. Set vector.runtime to auto.")
        return self._on_torch("cpu")

    def _on_torch(self, device: str) -> Runtime:
        runtime = TorchRuntime(load_network(self.model, self._prepared.description.revision), device)
        if (cosine := mean_cosine(runtime, self._prepared)) < MIN_COSINE:
            raise SearchError(
                f"{self.model} on {runtime.name} has a mean cosine of {cosine:.4f} to its stored vectors. "
                f"Set vector.device to cpu or, if the model has changed, delete {self._prepared.folder}."
            )
        return runtime
