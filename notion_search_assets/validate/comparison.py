"""The Spark jobs that set two corpora side by side: the match by id, and the reading of sampled documents."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate
from math import ceil
from typing import NamedTuple

import numpy as np
import orjson
from xxhash import xxh3_128_hexdigest

from notion_search_assets.model.envelope import Document
from notion_search_assets.services.spark import Spark
from notion_search_assets.settings import AcceptedDifference
from notion_search_assets.storage.files import Location
from notion_search_assets.storage.slices import Slice
from notion_search_assets.validate.cache import (
    CACHE_FOLDER,
    Catalog,
    CatalogFile,
    load_catalogs,
    total_counts,
)
from notion_search_assets.validate.catalog import ROW, CatalogRule, Group, Rows, document_key
from notion_search_assets.validate.jobs import run_tasks
from notion_search_assets.validate.matching import Match, MatchRule, Pick, match_rows, merge_matches

ROWS_PER_TASK = 500_000
MAX_SAMPLE = 20_000
_KEYS = 2**64
_REPEATS_PER_TASK = 3

_Side = list[tuple[CatalogFile, int]]
"""Catalog files, each with the number of its first group."""


class Pair(NamedTuple):
    type: str
    candidate: Document | None
    reference: Document | None


class Question(NamedTuple):
    """Both sides came from the same records in the workspaces routed by `unchanged`, or in all with None."""

    root: Location
    candidate: Sequence[Slice]
    reference: Sequence[Slice]
    rule: CatalogRule
    sample_per_type: int
    unchanged: frozenset[str] | None


class Comparison:
    """How two corpora differ. Slices that both hold cancel out. The match is stored for the other check."""

    def __init__(self, spark: Spark, question: Question) -> None:
        self._spark, self._question, self._root = spark, question, question.root
        unchanged = question.unchanged
        new, old = load_catalogs(spark, self._root, (question.candidate, question.reference), question.rule)
        self.candidate, self.reference = total_counts(new), total_counts(old)
        # Another pipeline's files are matched whole, since that is also what finds a repeated id.
        shared = set() if unchanged is None else _digests(new) & _digests(old)
        cancelled = total_counts(each for each in new if each.slice.digest in shared)
        self._sides = new, old = [
            [each for each in side if each.slice.digest not in shared] for side in (new, old)
        ]
        groups = [group for catalog in new + old for group in catalog.counts]
        self._slice_of = [catalog.slice for catalog in new + old for _ in catalog.counts]
        self._types = sorted({group.type for group in groups})
        numbers = {name: number for number, name in enumerate(self._types)}
        rule = MatchRule(
            type_of=np.array([numbers[group.type] for group in groups], dtype=np.intp),
            unchanged=np.array(
                [unchanged is None or group.routing in unchanged for group in groups], np.bool_
            ),
            sample_per_type=max(1, min(question.sample_per_type, MAX_SAMPLE // max(1, len(numbers)))),
        )
        self._match = match = self._run_match(new, old, rule) if old else merge_matches([], 0)
        self.vanished = _by_group(groups, match.vanished)
        self.appeared = _by_group(groups, match.appeared) if old else total_counts(new)
        self.identical = self._by_type(match.identical)
        self.differing = self._by_type(match.differing)
        self.edited = self._by_type(match.edited)
        for group, count in cancelled.items():
            self.identical[group.type] += count

    def masking(self, accepted: Iterable[AcceptedDifference]) -> Comparison:
        """The same comparison, in which documents that differ only in accepted ways are identical."""
        new, old = ([catalog.slice for catalog in side] for side in self._sides)
        rule = self._question.rule._replace(masked=tuple(accepted))
        return Comparison(self._spark, self._question._replace(candidate=new, reference=old, rule=rule))

    def sample(self) -> list[Pair]:
        """Documents of each type that differ though their inputs do not."""
        return self._read_pairs(self._match.sample)

    def unpaired(self) -> list[Pair]:
        """Examples of documents that one side lacks though its input is the same."""
        return self._read_pairs(self._match.unpaired)

    def repeats(self) -> list[tuple[int, Slice, Slice]]:
        """Some keys that one side holds twice, with the slices that hold them."""
        return [(key, self._slice_of[one], self._slice_of[two]) for key, one, two in self._match.repeated]

    def _by_type(self, tally: dict[int, int]) -> Counter[str]:
        return Counter({self._types[number]: count for number, count in tally.items()})

    def _run_match(self, new: list[Catalog], old: list[Catalog], rule: MatchRule) -> Match:
        names = [[catalog.file.path.name for catalog in side] for side in (new, old)]
        question = orjson.dumps((names, rule.unchanged.tolist(), rule.sample_per_type))
        path = self._root / CACHE_FOLDER / f"{xxh3_128_hexdigest(question)}.match"
        if stored := Match.load(path):
            return stored
        starts = accumulate((len(catalog.counts) for catalog in new + old), initial=0)
        files = [(catalog.file, start) for catalog, start in zip(new + old, starts, strict=False)]
        ranges = _key_ranges(new + old)
        parts = run_tasks(
            self._spark, partial(_match_range, files[: len(new)], files[len(new) :], rule), ranges
        )
        match = merge_matches(parts, rule.sample_per_type)
        match.save(path)
        return match

    def _read_pairs(self, picks: list[Pick]) -> list[Pair]:
        wanted: defaultdict[Slice, set[int]] = defaultdict(set)
        for pick in picks:
            for group in (pick.candidate, pick.reference):
                if group is not None:
                    wanted[self._slice_of[group]].add(pick.key)
        found = run_tasks(self._spark, partial(_read_lines, self._root), list(wanted.items()))
        lines = dict(zip(wanted, found, strict=True))

        def document(key: int, group: int | None) -> Document | None:
            return None if group is None else Document.from_json(lines[self._slice_of[group]][key])

        return [
            Pair(self._types[type], document(key, new), document(key, old)) for key, type, new, old in picks
        ]


def repeated_keys(spark: Spark, root: Location, slices: Sequence[Slice], rule: CatalogRule) -> list[int]:
    """Some of the keys that more than one document has."""
    [catalogs] = load_catalogs(spark, root, [slices], rule)
    side = [(catalog.file, 0) for catalog in catalogs]
    return [key for keys in run_tasks(spark, partial(_repeats, side), _key_ranges(catalogs)) for key in keys]


def _repeats(side: _Side, keys: tuple[int, int]) -> list[int]:
    distinct, counts = np.unique(_read_rows(side, *keys)["key"], return_counts=True)
    return [int(key) for key in distinct[counts > 1][:_REPEATS_PER_TASK]]


def _key_ranges(catalogs: Sequence[Catalog]) -> list[tuple[int, int]]:
    tasks = ceil(sum(catalog.slice.count for catalog in catalogs) / ROWS_PER_TASK)
    return [(_KEYS * task // tasks, _KEYS * (task + 1) // tasks - 1) for task in range(tasks)]


def _digests(catalogs: Sequence[Catalog]) -> set[str]:
    return {catalog.slice.digest for catalog in catalogs}


def _by_group(groups: list[Group], tally: dict[int, int]) -> Counter[Group]:
    counts: Counter[Group] = Counter()
    for number, count in tally.items():
        counts[groups[number]] += count
    return counts


def _match_range(candidate: _Side, reference: _Side, rule: MatchRule, keys: tuple[int, int]) -> Match:
    return match_rows(_read_rows(candidate, *keys), _read_rows(reference, *keys), rule)


def _read_rows(side: _Side, low: int, high: int) -> Rows:
    runs = [np.empty(0, dtype=ROW)]
    for file, first_group in side:
        rows = file.rows(low, high)
        rows["group"] += first_group
        runs.append(rows)
    return np.concatenate(runs)


def _read_lines(root: Location, task: tuple[Slice, set[int]]) -> dict[int, bytes]:
    piece, keys = task
    return {key: line for line in piece.lines(root) if (key := document_key(line)) in keys}
