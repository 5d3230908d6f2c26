"""The model as sentence-transformers runs it: the reference, the fallback, and the way to a GPU."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from notion_search_assets.model.errors import SearchError
from notion_search_assets.vector.embedding.prepared import Role
from notion_search_assets.vector.embedding.protocol import Tokens, Vectors
from notion_search_assets.vector.embedding.sources import model_folder
from notion_search_assets.vector.embedding.tokenizer import encodable

_TEXTS_PER_BATCH = 64


def load_network(model: str, revision: str | None = None) -> Any:
    """In fp32 on the processor. A revision that was downloaded before needs no network."""
    if folder := model_folder(model):
        # Otherwise the library would ask the hub about the folder's name.
        return _load(str(folder), local_files_only=True)
    if revision:
        with suppress(SearchError):
            return _load(model, revision=revision, local_files_only=True)
    return _load(model, revision=revision)


def _load(model: str, **options: Any) -> Any:
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(
            model, device="cpu", trust_remote_code=False, model_kwargs={"dtype": "float32"}, **options
        ).eval()
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise SearchError(
                f"The model {model} needs code of its own, which is never run. Set vector.model to another."
            ) from error
        cause = str(error).strip().partition("\n")[0]
        raise SearchError(
            f"The model {model} cannot be loaded ({type(error).__name__}: {cause}). Check vector.model. "
            "A name must exist on Hugging Face, and needs the network at first use; a folder needs none."
        ) from error


def choose_device(setting: str) -> str:
    if setting != "auto":
        return setting
    # Asking torch takes seconds, so look for NVIDIA's, AMD's or WSL's device first.
    if not any(Path("/dev", name).exists() for name in ("nvidiactl", "kfd", "dxg")):
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


class TorchRuntime:
    def __init__(self, network: Any, device: str = "cpu") -> None:
        self.name = "torch" if device == "cpu" else f"torch on {device}"
        try:
            self._network = network.to(device)
        except (RuntimeError, AssertionError, ImportError) as error:
            cause = str(error).partition("\n")[0]
            raise SearchError(f"vector.device {device} cannot be used ({cause}). Set it to auto.") from error
        # Each call changes the settings of the library's tokenizer.
        self._turn = threading.Lock()

    def embed(self, texts: Sequence[str], role: Role) -> Vectors:
        encode = self._network.encode_query if role == "query" else self._network.encode_document
        with self._turn:
            vectors = encode([encodable(text) for text in texts], show_progress_bar=False)
        return np.asarray(vectors, dtype=np.float32)

    def embed_tokens(self, tokens: Tokens) -> Vectors:
        import torch

        # Texts of like length share a batch, so that little is padding.
        order, parts = np.argsort(list(map(len, tokens))), []
        padding = self._network.tokenizer.pad_token_id or 0
        for rows in batched(order.tolist(), _TEXTS_PER_BATCH):
            ids = [torch.tensor(tokens[row], dtype=torch.long) for row in rows]
            features = {
                "input_ids": torch.nn.utils.rnn.pad_sequence(ids, True, padding),
                "attention_mask": torch.nn.utils.rnn.pad_sequence(list(map(torch.ones_like, ids)), True),
            }
            with torch.inference_mode():
                output = self._network(
                    {name: each.to(self._network.device) for name, each in features.items()}
                )
            parts.append(output["sentence_embedding"][:, : self._network.truncate_dim].float().cpu().numpy())
        return np.asarray(np.concatenate(parts)[np.argsort(order)], dtype=np.float32)
