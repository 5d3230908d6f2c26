import numpy as np

from notion_search_assets.search.matches import Match
from notion_search_assets.search.query import parse_query
from notion_search_assets.search.ranking import rank_both, rank_chunks
from notion_search_assets.search.terms import query_terms
from notion_search_assets.vector.store import ChunkMatch
from notion_search_assets_tests.search.indices import ids

QUERY = parse_query("zq17")


def chunk(page_id, cosine, topic):
    """Chunks of one topic resemble each other. The query lies along the first axis."""
    vector = np.zeros(8, np.float32)
    vector[0], vector[topic] = cosine, (1 - cosine**2) ** 0.5
    return ChunkMatch(page_id, "", "", "text", cosine, vector)


def test_a_crowd_of_look_alikes_does_not_displace_the_nearest_page():
    chunks = [chunk("nearest", 0.71, 1), *(chunk(f"copy {n}", 0.7, 2) for n in range(59))]
    assert ids(rank_chunks(QUERY, chunks, 10))[0] == "nearest"


def test_feedback_reorders_the_nearest_pages_but_brings_in_no_other():
    chunks = [chunk("best", 0.8, 1), chunk("apart", 0.7, 2), chunk("akin", 0.69, 1), chunk("far", 0.68, 1)]
    assert ids(rank_chunks(QUERY, chunks, 3)) == ["best", "akin", "apart"]


def test_pages_with_the_word_beat_pages_that_are_merely_near():
    pages = [Match(f"has {n}", None, ["zq17"], 5 - n / 100) for n in range(20)]
    chunks = [chunk(f"near {n}", 0.6 - n / 100, 1 + n) for n in range(7)]
    assert ids(rank_both(QUERY, query_terms(QUERY), pages, chunks, 20))[:20] == ids(pages)
