"""Pages from the keyword index."""

from collections.abc import Collection, Mapping
from typing import Any

from notion_search_assets.engine.client import ApiError, TransportError
from notion_search_assets.lexical.cluster import explained
from notion_search_assets.lexical.serving import ReadTarget, read_target
from notion_search_assets.model.documents import PAGE
from notion_search_assets.model.errors import SearchError
from notion_search_assets.model.ids import safe_name
from notion_search_assets.model.text_fields import TEXT_MAPPINGS
from notion_search_assets.search.engine_query import (
    EXACT_TITLE,
    added_fields,
    block_query,
    page_query,
    scope_filters,
)
from notion_search_assets.search.matches import Heading, Match
from notion_search_assets.search.query import Query, Scope
from notion_search_assets.storage.home import Home
from notion_search_assets.vector.filters import Filters

_SHOWN = {name for name in TEXT_MAPPINGS if name.startswith(("body", "text"))}


class KeywordSearch:
    """Searches the build that was serving when `target` was read."""

    def __init__(self, home: Home, target: ReadTarget) -> None:
        self._home = home
        self._target = target

    def pages(self, query: Query, scope: Scope, limit: int) -> list[Match]:
        mappings = self._target.mappings
        body = {"query": page_query(query, scope, mappings), "collapse": {"field": "page_id"}, "size": limit}
        added = {name.partition(".")[0] for name in added_fields(mappings)}
        return [_match(hit, added) for hit in self._hits(scope, body)]

    def headings(self, page_ids: Collection[str], scope: Scope) -> dict[str, Heading]:
        """Those of the pages that the reader may read."""
        clauses = scope_filters(scope._replace(filters=Filters()))
        clauses += [{"term": {"kind": PAGE}}, {"terms": {"page_id": list(page_ids)}}]
        fields = ["page_id", "title", "source"]
        body = {"query": {"bool": {"filter": clauses}}, "_source": fields, "size": len(page_ids)}
        sources = (hit["_source"] for hit in self._hits(scope, body))
        return {source["page_id"]: Heading(source["title"], source["source"]) for source in sources}

    def best_block(self, query: Query, scope: Scope) -> str | None:
        hits = self._hits(scope, {"query": block_query(query, scope), "_source": ["block_id"], "size": 1})
        return hits[0]["_source"]["block_id"] if hits else None

    def _hits(self, scope: Scope, body: dict[str, Any]) -> list[dict[str, Any]]:
        try:
            response = self._request(scope, body)
        except ApiError, TransportError:
            # Another build may have begun to serve, and this one been removed, since the target was read.
            self._target = read_target(self._home) or self._target
            with explained(self._target.engine, "search"):
                response = self._request(scope, body)
        shards = response["_shards"]
        if response["timed_out"] or shards["successful"] < shards["total"]:
            raise SearchError("Only a part of the keyword index answered. Check the cluster's health.")
        hits: list[dict[str, Any]] = response["hits"]["hits"]
        return hits

    def _request(self, scope: Scope, body: dict[str, Any]) -> Any:
        return self._target.engine.search(
            index=self._target.alias,
            routing=safe_name(scope.workspace),
            allow_partial_search_results=False,
            body=body | {"track_total_hits": False},
        ).body


def _match(hit: Mapping[str, Any], added: Collection[str]) -> Match:
    source = hit["_source"]
    heading = Heading(source["title"], source["source"]) if source["kind"] == PAGE else None
    texts = [
        text
        for name, value in source.items()
        if name in _SHOWN or name in added
        for text in _strings(value)
        if not heading or text != heading.title
    ]
    exactness, score = divmod(hit["_score"], EXACT_TITLE)
    return Match(source["page_id"], heading, texts, score, int(exactness))


def _strings(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for item in items for text in _strings(item)]
