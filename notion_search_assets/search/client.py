"""The public way to search."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

from notion_search_assets.lexical.serving import read_target
from notion_search_assets.model.errors import SearchError
from notion_search_assets.search import arguments
from notion_search_assets.search.arguments import Time
from notion_search_assets.search.keyword import KeywordSearch
from notion_search_assets.search.matches import Heading, Match
from notion_search_assets.search.query import Query, Scope, parse_query
from notion_search_assets.search.ranking import holding_phrases, rank_both, rank_chunks, rank_keywords
from notion_search_assets.search.snippets import make_snippet, one_line
from notion_search_assets.search.terms import Term, query_terms
from notion_search_assets.settings import Settings, load_settings
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.members import Members
from notion_search_assets.vector.filters import Filters

if TYPE_CHECKING:
    from notion_search_assets.search.semantic import SemanticSearch

_FEWEST_FUSED = 20
_THREADS = 64


@dataclass(frozen=True)
class Hit:
    """A page. `highlights` holds the start and end of each match in `snippet`, in characters.

    `title` and `source` are empty for someone who reads the matching block but not its page.
    A `score` compares only with the others of its search.
    """

    page_id: str
    title: str
    snippet: str
    score: float
    source: str
    highlights: tuple[tuple[int, int], ...]


class SearchClient:
    """Keep one and share it between threads. Each search sees the latest build, edits and memberships."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._home = Home(settings or load_settings())
        self._members = Members(self._home)
        self._known_workspaces: set[str] = set()
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="keyword-search")

    def search(
        self,
        query: str,
        *,
        workspace: str | None = None,
        user: str | None = None,
        principals: Iterable[str] | None = None,
        mode: str = "hybrid",
        limit: int = 10,
        ancestor: str | None = None,
        author: str | None = None,
        edited_after: Time | None = None,
        edited_before: Time | None = None,
    ) -> list[Hit]:
        """The pages that `user`, or any of `principals`, may read, best first.

        `workspace` may be left out where there is only one. `ancestor` is a page id, and matches that page
        too. A time is a datetime, in UTC if it has no zone, or milliseconds since 1970.
        """
        arguments.check_request(query, mode, limit)
        filters = arguments.make_filters(ancestor, author, edited_after, edited_before)
        scope = self._scope(workspace, user, principals, filters)
        parsed = parse_query(query)
        if not parsed.text or not scope.principals:
            return []
        keyword = None if mode == "vector" else self._keyword()
        terms = query_terms(parsed)
        matches = self._rank(parsed, terms, scope, mode, limit, keyword)[:limit]
        headings: dict[str, Heading] = {}
        if bare := [match.page_id for match in matches if not match.heading]:
            headings = (
                keyword.headings(bare, scope) if keyword else self._semantic.headings(parsed, bare, scope)
            )
        return [_hit(match, match.heading or headings.get(match.page_id), terms) for match in matches]

    def locate(
        self,
        query: str,
        page_id: str,
        *,
        workspace: str | None = None,
        user: str | None = None,
        principals: Iterable[str] | None = None,
    ) -> str | None:
        """The id of the page's block that holds most of the query's words, if the reader may read one."""
        arguments.check_request(query, "lexical", 1)
        scope = self._scope(
            workspace, user, principals, Filters(page_id=arguments.checked_id("page", page_id))
        )
        if (keyword := self._keyword()) is None:
            raise _not_built("keyword index")
        return keyword.best_block(parse_query(query), scope)

    def close(self) -> None:
        self._threads.shutdown()
        self._home.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _semantic(self) -> SemanticSearch:
        from notion_search_assets.search.semantic import SemanticSearch

        return SemanticSearch(self._home)

    def _keyword(self) -> KeywordSearch | None:
        target = read_target(self._home)
        return target and KeywordSearch(self._home, target)

    def _scope(
        self, workspace: str | None, user: str | None, principals: Iterable[str] | None, filters: Filters
    ) -> Scope:
        if workspace is None or workspace not in self._known_workspaces:
            workspace = arguments.choose_workspace(self._members, workspace)
            self._known_workspaces.add(workspace)
        held = arguments.choose_principals(self._members, workspace, user, principals)
        return Scope(workspace, held, filters)

    def _rank(
        self,
        query: Query,
        terms: list[Term],
        scope: Scope,
        mode: str,
        limit: int,
        keyword: KeywordSearch | None,
    ) -> list[Match]:
        if mode == "lexical":
            if keyword is None:
                raise _not_built("keyword index")
            return rank_keywords(keyword.pages(query, scope, limit))
        if keyword is None:
            chunks = self._semantic.chunks(query, scope, limit)
            if chunks is None:
                raise _not_built(f"{'vector ' * (mode == 'vector')}index of workspace {scope.workspace!r}")
            return rank_chunks(query, chunks if mode == "vector" else holding_phrases(query, chunks), limit)
        depth = max(_FEWEST_FUSED, limit)

        def with_snippets() -> list[Match]:
            # Those of whole pages are slow, so the likely ones are made while the vector search runs.
            pages = keyword.pages(query, scope, depth)
            return [page._replace(snippet=make_snippet(page.texts, terms)) for page in pages[:limit]] + pages[
                limit:
            ]

        pages = self._threads.submit(with_snippets)
        chunks = self._semantic.chunks(query, scope, limit) or []
        return rank_both(query, terms, pages.result(), chunks, depth)


def _hit(match: Match, heading: Heading | None, terms: list[Term]) -> Hit:
    title, source = heading or ("", "")
    snippet, highlights = match.snippet or make_snippet(match.texts, terms)
    score = match.exactness + match.score
    return Hit(match.page_id, one_line(title), snippet, score, one_line(source), highlights)


def _not_built(index: str) -> SearchError:
    return SearchError(f"There is no {index} yet. Run `notion-search build`.")
