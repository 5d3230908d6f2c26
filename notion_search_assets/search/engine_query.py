"""The keyword engine's query. A user's text goes only where the engine analyzes it, never to a parser."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from notion_search_assets.model.analysis import ANALYZERS_BY_SCRIPT, CJK, LATIN, STOP_WORDS, THAI
from notion_search_assets.model.documents import BLOCK, PAGE
from notion_search_assets.model.language import WORD, fold
from notion_search_assets.model.text_fields import TEXT_MAPPINGS, title_keys
from notion_search_assets.search.query import Query, Scope
from notion_search_assets.search.terms import stem

Clause = dict[str, Any]

EXACT_TITLE = 100_000
"""Added to the score for each title key that matches. No sum of BM25 terms comes near it."""

_TITLE_WEIGHT = 0.3
_OTHER_ANALYSES_WEIGHT = 0.3
# `body` counts every language's pages, so there even another language's commonest words look rare. Latin
# script gets less, since its names match English pages too, which have only `body`.
_LATIN_WEIGHT, _OTHER_SCRIPT_WEIGHT = 1.5, 2.5
# Engines refuse over 1,024 clauses by default. The rest is for filters, phrases and the prefix.
_TERM_CLAUSES = 600
_MOST_TERMS = 64

_LANGUAGE_FIELDS = [
    (
        re.compile(f"[{script}]"),
        {f"body_{code}": _LATIN_WEIGHT if script == LATIN else _OTHER_SCRIPT_WEIGHT for code in analyzers},
    )
    for script, analyzers in ANALYZERS_BY_SCRIPT.items()
]
_STOP_WORD = re.compile(rf"(?<!\S)(?:{'|'.join(STOP_WORDS)})(?!\S)", re.IGNORECASE)
_CJK = re.compile(f"[{CJK}]")
_THAI = re.compile(f"[{THAI}]")
# No analyzer makes more terms of a text than this finds, but for Hebrew's several forms of a word.
_TERM = re.compile(r"[a-zA-Z\u00df-\u00f6\u0430-\u045f]{1,99}|[0-9]{1,99}|\w|[^\s!-~]")


def added_fields(mappings: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """The searchable text fields that extensions and settings add to a build."""
    own = {name: field for name, field in mappings.get("properties", {}).items() if name not in TEXT_MAPPINGS}
    return dict(_text_fields(own, ""))


def scope_filters(scope: Scope) -> list[Clause]:
    workspace, principals, filters = scope
    clauses: list[Clause] = [{"term": {"workspace": workspace}}, {"terms": {"readers": list(principals)}}]
    if filters.page_id is not None:
        clauses.append({"term": {"page_id": filters.page_id}})
    if filters.ancestor is not None:
        clauses.append(_any([{"term": {name: filters.ancestor}} for name in ("ancestors", "page_id")]))
    if filters.author is not None:
        clauses.append({"term": {"author": filters.author}})
    bounds = {"gte": filters.edited_after, "lt": filters.edited_before}
    if given := {name: time for name, time in bounds.items() if time is not None}:
        clauses.append({"range": {"edited_at": given}})
    return clauses


def page_query(query: Query, scope: Scope, mappings: Mapping[str, Any]) -> Clause:
    """Matches pages, sections and users' own kinds. A block's document matches only by an added field."""
    added = added_fields(mappings)
    if STOP_WORDS.issuperset(WORD.findall(fold(query.text))):
        text, bodies, title = query.text, {"words": 1.0}, "title.words"
    else:
        # In another language's field, "the" would be a rare word.
        text, bodies, title = _STOP_WORD.sub("", query.text), _body_fields(query.text), "title"
    terms = max(1, min(_MOST_TERMS, _TERM_CLAUSES // (len(bodies) + len(added) + 2)))
    is_long = any(islice(_TERM.finditer(text), terms, None))

    def match(field: str, boost: float = 1) -> Clause:
        return _rarest(field, text, terms, boost) if is_long else _match(field, text, boost)

    ranking = [
        {
            "dis_max": {
                "queries": list(map(match, bodies, bodies.values(), strict=True)),
                "tie_breaker": _OTHER_ANALYSES_WEIGHT,
            }
        },
        match(title, _TITLE_WEIGHT),
        *(match(field) for field in added),
        *(_constant({"term": {"title_keys": key}}, EXACT_TITLE) for key in title_keys(query.text)),
    ]
    if mappings.get("_meta", {}).get("extensions"):
        ranking.append({"bool": {"must": match("text"), "must_not": {"term": {"kind": BLOCK}}}})
    if query.prefix:
        ranking += [_constant(_begins(field, query.prefix), 0.5) for field in ("words", "title.words")]
    phrases = [_phrase(phrase, added) for phrase in query.phrases]
    # A page that holds the phrases needs none of the other words.
    return {
        "bool": {
            "filter": scope_filters(scope) + phrases,
            "should": ranking,
            "minimum_should_match": 0 if phrases else 1,
        }
    }


def block_query(query: Query, scope: Scope) -> Clause:
    """Matches the blocks that hold the query's words, or words that begin like them."""
    fields = ["text", "text_th", "words"]
    stems = list(
        dict.fromkeys(stem(word) for word in WORD.findall(query.text.lower()) if word not in STOP_WORDS)
    )
    ranking = [_rarest(field, query.text, _MOST_TERMS, 1) for field in fields]
    ranking += [
        _begins(field, word[:10]) for field in ("text", "words") for word in stems[: _MOST_TERMS // 2]
    ]
    return {
        "bool": {
            "filter": scope_filters(scope),
            "must_not": {"term": {"kind": PAGE}},
            "should": ranking,
            "minimum_should_match": 1,
        }
    }


def _body_fields(text: str) -> dict[str, float]:
    """A query is too short to tell its language, so it is tried as every language of its scripts."""
    # `body` has only pairs of characters, and a word may be a single one.
    weights = {"body": 1.0, "words": 1.0} if _CJK.search(text) else {"body": 1.0}
    for script, fields in _LANGUAGE_FIELDS:
        if script.search(text):
            weights |= fields
    return weights


def _phrase(phrase: str, added: Mapping[str, Mapping[str, Any]]) -> Clause:
    fields = ["words", "title.words", *(["body_th"] if _THAI.search(phrase) else [])]
    fields += [name for name, field in added.items() if field.get("index_options") not in ("docs", "freqs")]
    return _any([{"match_phrase": {field: phrase}} for field in fields])


def _text_fields(fields: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for name, field in fields.items():
        if field.get("type") == "text" and field.get("index", True):
            yield prefix + name, field
        yield from _text_fields(field.get("properties") or field.get("fields", {}), f"{prefix}{name}.")


def _match(field: str, text: str, boost: float) -> Clause:
    return {"match": {field: {"query": text, "boost": boost}}}


def _rarest(field: str, text: str, terms: int, boost: float) -> Clause:
    """Like `match`, but the engine keeps only the most telling terms."""
    limits = {"max_query_terms": terms, "min_term_freq": 1, "min_doc_freq": 1, "minimum_should_match": 1}
    return {"more_like_this": {"fields": [field], "like": text, "boost": boost, **limits}}


def _begins(field: str, word: str) -> Clause:
    # Not `match_phrase_prefix`, which tries only a shard's first 50 words, other workspaces' included.
    return {"match_bool_prefix": {field: {"query": word, "operator": "and"}}}


def _constant(clause: Clause, score: float) -> Clause:
    return {"constant_score": {"filter": clause, "boost": score}}


def _any(clauses: list[Clause]) -> Clause:
    return {"bool": {"should": clauses, "minimum_should_match": 1}}
