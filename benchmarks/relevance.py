"""nDCG@10 through `SearchClient`, beside plain BM25 and plain sentence-transformers search.

Each document is a page, once as one block and once with a block for each sentence. All data sets are
workspaces of one home, with no language setting. Gains are the judgments' own grades.
"""

import argparse
import csv
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import orjson

from benchmarks.common import data_folder, print_table
from benchmarks.search_home import Row, built_home, page_rows, space_row
from notion_search_assets import SearchClient
from notion_search_assets.engine.client import bulk
from notion_search_assets.lexical.serving import read_target
from notion_search_assets.search import MODES
from notion_search_assets.storage.home import Home

DEPTH = 10
ANALYZERS = {
    "ar": "arabic",
    "de": "german",
    "el": "greek",
    "en": "english",
    "es": "spanish",
    "hi": "hindi",
    "ro": "romanian",
    "ru": "russian",
    "th": "thai",
    "tr": "turkish",
    "vi": "standard",
    "zh": "cjk",
}
# Thai marks the end of a sentence only by a space.
_SENTENCE_END = re.compile(r"(?<=[.!?؟।])\s+|(?<=[。！？])|(?<=[\u0e00-\u0e7f]{40})\s+")
LAYOUTS = {"whole": lambda text: [text], "split": lambda text: list(filter(None, _SENTENCE_END.split(text)))}


class DataSet(NamedTuple):
    """A folder in BEIR's layout. A name that does not end in a language's code is English."""

    name: str
    documents: list[dict[str, str]]
    queries: list[str]
    grades: list[dict[str, int]]

    @classmethod
    def load(cls, name: str, every: int) -> DataSet:
        folder = data_folder() / "qrels" / name
        documents, queries = (
            [orjson.loads(line) for line in (folder / file).read_bytes().splitlines()]
            for file in ("corpus.jsonl", "queries.jsonl")
        )
        grades: dict[str, dict[str, int]] = defaultdict(dict)
        for row in csv.DictReader((folder / "qrels.tsv").read_text().splitlines(), delimiter="\t"):
            if int(row["score"]) > 0:
                grades[row["query-id"]][row["corpus-id"]] = int(row["score"])
        judged = [query for query in queries if query["_id"] in grades][::every]
        return cls(
            name, documents, [query["text"] for query in judged], [grades[query["_id"]] for query in judged]
        )

    def texts(self) -> list[str]:
        return [f"{document['title']}\n{document['text']}".strip() for document in self.documents]

    def rows(self) -> Iterator[Row]:
        for layout, split in LAYOUTS.items():
            workspace = f"{self.name}-{layout}"
            yield space_row(workspace)
            for document in self.documents:
                yield from page_rows(workspace, document["_id"], document["title"], split(document["text"]))

    def ndcg(self, rankings: Iterable[Sequence[str]]) -> float:
        return statistics.mean(
            _dcg([grades.get(id, 0) for id in ranking]) / _dcg(sorted(grades.values(), reverse=True))
            for ranking, grades in zip(rankings, self.grades, strict=True)
        )


def _dcg(gains: Sequence[int]) -> float:
    return sum(gain / math.log2(rank + 2) for rank, gain in enumerate(gains[:DEPTH]))


def plain_bm25(home: Home, data: DataSet) -> float:
    engine, index = read_target(home).engine, f"{home.settings.lexical.prefix}-plain-bm25"
    analyzer = ANALYZERS.get(data.name.rpartition("-")[2], "english")
    engine.indices.create(
        index=index, mappings={"properties": {"text": {"type": "text", "analyzer": analyzer}}}
    )
    try:
        pairs = zip(data.documents, data.texts(), strict=True)
        bulk(
            engine, ({"_index": index, "_id": one["_id"], "text": text} for one, text in pairs), refresh=True
        )
        answers = (
            engine.search(index=index, query={"match": {"text": query}}, size=DEPTH, source=False)
            for query in data.queries
        )
        return data.ndcg([hit["_id"] for hit in answer["hits"]["hits"]] for answer in answers)
    finally:
        engine.indices.delete(index=index)


def plain_vectors(home: Home, data: DataSet) -> float:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(home.settings.vector.model, model_kwargs={"dtype": "float32"})
    documents = model.encode_document(data.texts(), normalize_embeddings=True)
    queries = model.encode_query(data.queries, normalize_embeddings=True)
    nearest = np.argsort(-queries @ documents.T)[:, :DEPTH]
    return data.ndcg([data.documents[number]["_id"] for number in row] for row in nearest)


def measure(home: Home, client: SearchClient, data: DataSet) -> Iterator[list[str]]:
    bm25, vectors = plain_bm25(home, data), plain_vectors(home, data)
    baselines = {"lexical": bm25, "vector": vectors, "hybrid": max(bm25, vectors)}
    for layout in LAYOUTS:
        row = [data.name, layout, str(len(data.queries)), f"{bm25:.3f}", f"{vectors:.3f}"]
        for mode in MODES:
            workspace = f"{data.name}-{layout}"
            answers = (client.search(query, workspace=workspace, mode=mode) for query in data.queries)
            score = data.ndcg([hit.page_id for hit in hits] for hits in answers)
            row.append(f"{score:.3f} ({score / baselines[mode] - 1:+.1%})")
        yield row


def main() -> None:
    names = sorted(folder.name for folder in (data_folder() / "qrels").iterdir())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=names, help=f"data sets (default: {' '.join(names)})")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="ask only every Nth query")
    options = parser.parse_args()
    if unknown := set(options.names).difference(names):
        parser.error(f"there is no data set {unknown.pop()}")
    sets = [DataSet.load(name, options.every) for name in options.names]
    with (
        built_home(row for data in sets for row in data.rows()) as home,
        SearchClient(home.settings) as client,
    ):
        print_table(
            f"nDCG@10 with {home.settings.vector.model}; hybrid is compared with the better baseline",
            ["Data set", "Blocks", "Queries", "Plain BM25", "Plain vectors", *map(str.capitalize, MODES)],
            [row for data in sets for row in measure(home, client, data)],
        )


if __name__ == "__main__":
    main()
