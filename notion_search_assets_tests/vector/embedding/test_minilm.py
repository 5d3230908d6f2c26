"""A real model, from the cache that the other tests share."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from notion_search_assets.vector.embedding.load import load_embedder, load_tokenizer
from notion_search_assets_tests.conftest import MINILM

PAGES = [
    "The kitchen is cleaned on Fridays, and anything left in the fridge is thrown away.",
    "To rotate the signing key, create a new one, publish it, and revoke the old one a day later.",
    "Parental leave lasts sixteen weeks and may be taken in two parts.",
    "Отчёт за квартал 🎉",
    "",
    "Every sentence here pushes the next one further out of the window. " * 60,
]


@pytest.fixture
def embedder(home):
    return load_embedder(home, MINILM)


def test_vectors_agree_with_sentence_transformers(embedder):
    from sentence_transformers import SentenceTransformer

    expected = SentenceTransformer(MINILM, device="cpu").encode(PAGES)
    vectors = embedder.embed_documents(PAGES)
    assert vectors.dtype == np.float32
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert (vectors * expected).sum(axis=1).min() > 0.99
    assert (vectors @ embedder.embed_query("time off for a new baby")).argmax() == 2


def test_a_vector_depends_on_neither_its_batch_nor_other_threads(embedder):
    alone = np.vstack([embedder.embed_documents([page]) for page in PAGES])
    with ThreadPoolExecutor(4) as pool:
        for together in pool.map(embedder.embed_documents, [PAGES[::-1]] * 4):
            assert np.array_equal(together[::-1], alone)


def test_no_texts_give_no_rows(embedder):
    assert embedder.embed_documents([]).shape == (0, 384)


def test_only_the_window_of_a_huge_query_counts(embedder):
    assert np.array_equal(embedder.embed_query(PAGES[-1] + "x y " * 250_000), embedder.embed_query(PAGES[-1]))


def test_text_after_a_long_blank_is_still_read(embedder):
    assert np.array_equal(embedder.embed_query(" " * 50_000 + "leave"), embedder.embed_query("leave"))


def test_lone_surrogates_are_read_as_unknown_characters(embedder):
    assert np.array_equal(embedder.embed_query("key \ud83d\0"), embedder.embed_query("key \ufffd\0"))
    assert embedder.tokenizer.count(["\udc00 key"]) == [1]


def test_the_tokenizer_neither_pads_nor_truncates(home):
    tokenizer = load_tokenizer(home, MINILM)
    assert (tokenizer.window, tokenizer.overhead) == (256, 2)
    assert tokenizer.count(["", "word", "word " * 1000]) == [0, 1, 1000]
    assert tokenizer.count(["two words", "word", "two words", ""]) == [2, 1, 2, 0]
    assert tokenizer.count(["-N", "中"]) == [2, 1]


def test_a_prepared_model_needs_no_torch_and_no_hub(home, embedder):
    script = """
import sys
from notion_search_assets.settings import Settings
from notion_search_assets.storage.home import Home
from notion_search_assets.vector.embedding import load
home, model = Home(Settings(home=sys.argv[1], vector={"device": "cpu"})), sys.argv[2]
load.model_identity(home, model)
load.load_tokenizer(home, model).count(["a"])
load.load_embedder(home, model).embed_query("a")
load.load_embedder(home, model).embed_documents(["a", "b"])
print(*sys.modules)
"""
    modules = set(
        subprocess.check_output([sys.executable, "-c", script, home.root, MINILM], text=True).split()
    )
    assert "onnxruntime" in modules
    assert not modules & {"torch", "transformers", "sentence_transformers", "huggingface_hub", "onnx"}
