"""A prepared model's tokenizer, loaded when it is first needed."""

import re
import threading
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

from tokenizers import Tokenizer

from notion_search_assets.vector.embedding.piece_index import PieceIndex
from notion_search_assets.vector.embedding.prepared import Framing, Role, reading

TOKENIZER_FILE = "tokenizer.json"
_SURROGATE = re.compile("[\ud800-\udfff]")
_CHARACTERS_PER_TOKEN = 16
_LONGEST_WORD = 128
_REMEMBERED_COUNTS = 100_000


def encodable(text: str) -> str:
    """Replaces lone surrogates, which the tokenizer refuses."""
    return _SURROGATE.sub("\ufffd", text)


class ModelTokenizer:
    def __init__(self, folder: Path, framing: Framing) -> None:
        self.window = framing.window
        self.overhead = framing.overhead
        self._folder = folder
        self._framing = framing
        with reading(folder):
            self._pieces = PieceIndex.open(folder)
        self._loaded: Tokenizer | None = None
        self._loading = threading.Lock()
        self._counts: dict[tuple[int, int], int] = {}

    def count(self, texts: Sequence[str]) -> list[int]:
        """Remembers recent counts, since an edit leaves most blocks and chunks of its page as they were."""
        if len(self._counts) > _REMEMBERED_COUNTS:
            self._counts = {}
        # The hash is of a string's bytes in memory, which two narrow characters may share with a wide one.
        counts, keys = self._counts, [(len(text), hash(text)) for text in texts]
        new = {key: text for key, text in zip(keys, texts, strict=True) if key not in counts}
        for batch in batched(new, 1024):
            inputs = [encodable(new[key]) for key in batch]
            encodings = self._whole().encode_batch_fast(inputs, add_special_tokens=False)
            counts.update(zip(batch, map(len, encodings), strict=True))
        return [counts[key] for key in keys]

    def document_inputs(self, texts: Sequence[str]) -> list[list[int]]:
        return [self.model_input(text, "document") for text in texts]

    def model_input(self, text: str, role: Role) -> list[int]:
        """The prompt and as much of the text as fits, between the special tokens."""
        framing = self._framing
        room = framing.window - len(framing.opening) - len(framing.closing)
        text = framing.prompts[role] + text
        # Of a long text, read only enough that the word which is cut lies beyond the window.
        size = _CHARACTERS_PER_TOKEN * framing.window
        while len(ids := self._ids(encodable(text[:size]), role)) < room + _LONGEST_WORD and size < len(text):
            size *= 4
        # A network cannot run on no tokens at all.
        return [*framing.opening, *ids[:room], *framing.closing] or [0]

    def _whole(self) -> Tokenizer:
        with self._loading:
            if self._loaded is None:
                with reading(self._folder):
                    self._loaded = Tokenizer.from_file(str(self._folder / TOKENIZER_FILE))
            return self._loaded

    def _ids(self, text: str, role: Role) -> list[int]:
        if role == "query" and self._pieces and (ids := self._pieces.ids(text)) is not None:
            return ids
        # Unlike `encode`, this lets other threads run.
        return list(self._whole().encode_batch_fast([text], add_special_tokens=False)[0].ids)
