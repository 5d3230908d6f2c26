"""The median time of a hybrid search, beside the bare engines, and its recall against exact search.

Each page is a distinct passage of real text, nearly always one chunk. The narrow reader sees 1% of them.
"""

import argparse
import random
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

import lancedb
import numpy as np

from benchmarks.common import print_table, prose_pages, seconds
from benchmarks.search_home import Row, built_home, page_rows, space_row
from notion_search_assets import SearchClient
from notion_search_assets.lexical.serving import read_target
from notion_search_assets.storage.home import Home
from notion_search_assets.vector.backends import open_ledger
from notion_search_assets.vector.embedding.load import load_embedder

QUERIES, WARM_UP, LIMIT = 200, 200, 10
SHARES = {"wide": 1, "narrow": 100}


def passages(count: int) -> list[str]:
    lines = sorted({line.strip()[:400] for page in prose_pages() for line in page["text"].splitlines()})
    usable = [line for line in lines if len(line) >= 20]
    return random.Random(0).sample(usable, count)


def rows(workspace: str, texts: list[str]) -> Iterator[Row]:
    yield space_row(workspace)
    for number, text in enumerate(texts):
        readers = [name for name, every in SHARES.items() if number % every == 0]
        yield from page_rows(workspace, f"p{number}", "", [text], readers)


def measure(home: Home, client: SearchClient, workspace: str, user: str, queries: list[str]) -> list[str]:
    engine, alias, _ = read_target(home)
    table = lancedb.connect(home.vectors).open_table(open_ledger(home).live(workspace).namespace.name)
    embedder = load_embedder(home, home.settings.vector.model)
    principals, condition = [f"user:{user}"], f"array_has_any(readers, ['user:{user}'])"

    def bare_keywords(query: str) -> None:
        filters = [{"term": {"workspace": workspace}}, {"terms": {"readers": principals}}]
        clause = {"bool": {"filter": filters, "must": {"match": {"body": query}}}}
        engine.search(index=alias, routing=workspace, query=clause, size=LIMIT)

    def bare_vectors(vector: np.ndarray) -> None:
        search = table.search(vector).where(condition, prefilter=True)
        search.select(["page_id", "title", "text", "_distance"]).limit(LIMIT).to_arrow()

    def bare_together(query: str) -> None:
        keywords = thread.submit(bare_keywords, query)
        bare_vectors(embedder.embed_query(query))
        keywords.result()

    def times(query: str) -> list[float]:
        calls = (
            partial(bare_keywords, query),
            partial(bare_vectors, embedder.embed_query(query)),
            partial(embedder.embed_query, query),
            partial(bare_together, query),
            partial(client.search, query, workspace=workspace, user=user, limit=LIMIT),
        )
        return [1000 * seconds(call) for call in calls]

    with ThreadPoolExecutor(1) as thread:
        timed = [times(query) for query in queries][WARM_UP:]
    keywords, vectors, embedding, together, hybrid = map(statistics.median, zip(*timed, strict=True))

    readable = table.search().where(condition).select(["page_id", "vector"]).limit(None).to_arrow()
    page_ids, matrix = readable["page_id"].to_numpy(), np.stack(readable["vector"].to_numpy())

    def recall(query: str) -> float:
        nearest = page_ids[np.argsort(-(matrix @ embedder.embed_query(query)))[: 10 * LIMIT]]
        exact = set(islice(dict.fromkeys(nearest), LIMIT))
        hits = client.search(query, workspace=workspace, user=user, mode="vector", limit=LIMIT)
        return len(exact.intersection(hit.page_id for hit in hits)) / len(exact)

    return [
        f"{table.count_rows():,}",
        user,
        *(f"{time:.1f}" for time in (keywords, vectors, embedding, together, hybrid)),
        f"{hybrid / (max(keywords, vectors) + embedding):.2f}x",
        f"{statistics.mean(map(recall, queries[WARM_UP:])):.3f}",
    ]


def sample_queries(texts: list[str]) -> list[str]:
    """The first few words of passages."""
    return [" ".join(islice(text.split(), 5))[:40] for text in texts[: WARM_UP + QUERIES]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chunks", nargs="*", type=int, default=[1_000, 100_000], help="at least 400 each")
    texts = {f"w{count}": passages(count) for count in parser.parse_args().chunks}
    every_row = (row for workspace, own in texts.items() for row in rows(workspace, own))
    with built_home(every_row) as home, SearchClient(home.settings) as client:
        print_table(
            "Hybrid search, median ms; the ratio is to the slower engine plus embedding",
            [
                "Chunks",
                "Reader",
                "Keyword engine",
                "Vector store",
                "Embedding",
                "All three at once",
                "Hybrid",
                "Ratio",
                "Recall@10",
            ],
            [
                measure(home, client, workspace, user, sample_queries(own))
                for workspace, own in texts.items()
                for user in SHARES
            ],
        )


if __name__ == "__main__":
    main()
