"""Where a page is cut: the boundaries that cost the least to embed now and after later edits."""

import math
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator
from itertools import accumulate, batched

from notion_search_assets.model.errors import SearchError
from notion_search_assets.vector.chunks import Layout, hash_text
from notion_search_assets.vector.embedding.protocol import ChunkTokenizer
from notion_search_assets.vector.page_text import PageText, Span
from notion_search_assets.vector.pieces import split_pieces

Embedded = Callable[[Collection[str]], Collection[str]]
"""Which of these text hashes the workspace has vectors for."""

_SMALLEST_BUDGET = 8

# Sizes and costs are shares of a full chunk, and embedding a full chunk costs 1.
_TITLE_ROOM = 1 / 6
_LIGHTEST_PIECE = 1 / 64
_BEST_SIZE = 0.67
_CHUNK_COST = 0.25
_CUT_BEFORE_HEADING = -0.1
_CUT_AFTER_HEADING = 0.3
_CUT_WITHIN_BLOCK = 0.6
_BORROWED = 0.01
_NEEDLESS = 1_000.0

_HEADINGS = frozenset({"header", "sub_header", "sub_sub_header"})


def choose_layout(
    page: PageText, tokenizer: ChunkTokenizer, chunk_tokens: int, committed: Layout, embedded: Embedded
) -> Layout:
    """Keeps the `committed` chunks that still stand, and takes up those that the workspace has elsewhere."""
    budget = min(chunk_tokens, tokenizer.window) - tokenizer.overhead
    if budget < _SMALLEST_BUDGET:
        raise SearchError(
            f"The model adds {tokenizer.overhead} tokens to each chunk, which leaves {budget} for text. "
            "Raise vector.chunk_tokens."
        )
    packer = _Packer(page, tokenizer, budget)
    free = packer.free_chunks(committed, embedded)
    while True:
        ranges = packer.cheapest(free)
        spans = [packer.span(*chunk) for chunk in ranges]
        # Some tokenizers find more tokens in joined text than in its pieces.
        counts = tokenizer.count([page.text[start:end] for start, end in spans])
        over = [(i, j, n) for (i, j), n in zip(ranges, counts, strict=True) if n > budget and j - i > 1]
        if not over:
            return page.layout(spans)
        for first, stop, tokens in over:
            packer.weigh_again(first, stop, tokens)


class _Packer:
    """A chunk is a range of pieces, `first` up to but not including `stop`."""

    def __init__(self, page: PageText, tokenizer: ChunkTokenizer, budget: int) -> None:
        self._page, self._budget = page, budget
        room = int(budget * _TITLE_ROOM)
        self._pieces = split_pieces(page, tokenizer, budget - room)
        joined, alone = tokenizer.count(["a\na", "a"])
        line_end = max(joined - 2 * alone, 0)
        # The least weight bounds the pieces in a chunk, and so the work for each piece.
        self._weights = [max(p.tokens + line_end, math.ceil(budget * _LIGHTEST_PIECE)) for p in self._pieces]
        if self._pieces:
            # The first chunk leaves room for a longer title, so that a rename moves no boundary.
            first = self._weights[0]
            self._weights[0] = max(first, room) if page.title_length else first + room
        self._cut_costs = [self._cut_cost(index) for index in range(1, len(self._pieces))] + [0.0]

    def span(self, first: int, stop: int) -> Span:
        return self._pieces[first].start, self._pieces[stop - 1].end

    def free_chunks(self, committed: Layout, embedded: Embedded) -> dict[Span, float]:
        """The chunks that need no embedding, with a slight cost on those that the page does not have."""
        own, free = set(committed.hashes), {}
        candidates = ((first, stop) for first, stops in self._choices() for stop in stops)
        for batch in batched(candidates, 5_000):
            hashes = [hash_text(self._page.text[slice(*self.span(*chunk))]) for chunk in batch]
            elsewhere = embedded(hashes)
            for (first, stop), text_hash in zip(batch, hashes, strict=True):
                if text_hash in own or (
                    first == 0 and self._page.lead(self.span(0, stop)[1]) == committed.lead
                ):
                    free[first, stop] = 0.0
                elif text_hash in elsewhere:
                    free[first, stop] = _BORROWED
        return free

    def cheapest(self, free: dict[Span, float]) -> list[Span]:
        """Each chunk has a fixed cost, and one that grows with its square: a longer chunk is edited more
        often, and costs more each time. Text that free chunks hold is embedded only along with new text.
        """
        count = len(self._pieces)
        is_new = [True] * count
        for first, stop in free:
            is_new[first:stop] = [False] * (stop - first)
        new_before = [0, *accumulate(is_new)]
        size_before = [total / self._budget for total in (0, *accumulate(self._weights))]
        costs, previous = [0.0] + [math.inf] * count, [0] * (count + 1)
        for first, stops in self._choices():
            for stop in stops:
                size = size_before[stop] - size_before[first]
                embedding = size if new_before[stop] > new_before[first] else size + _NEEDLESS
                cost = (
                    costs[first]
                    + free.get((first, stop), embedding)
                    + _CHUNK_COST * (1 + (size / _BEST_SIZE) ** 2)
                    + self._cut_costs[stop - 1]
                )
                if cost < costs[stop]:
                    costs[stop], previous[stop] = cost, first
        ranges = []
        while count:
            ranges.append((previous[count], count))
            count = previous[count]
        return ranges[::-1]

    def weigh_again(self, first: int, stop: int, tokens: int) -> None:
        total = sum(self._weights[first:stop])
        self._weights[first:stop] = [math.ceil(w * tokens / total) for w in self._weights[first:stop]]

    def _choices(self) -> Iterator[tuple[int, range]]:
        """For each piece, where a chunk that starts with it may stop."""
        before = [0, *accumulate(self._weights)]
        readers = [self._page.blocks[piece.block].readers for piece in self._pieces]
        same_readers = 0
        for first in range(len(readers)):
            while same_readers < len(readers) and readers[same_readers] == readers[first]:
                same_readers += 1
            fits = bisect_right(before, before[first] + self._budget) - 1
            yield first, range(first + 1, max(min(fits, same_readers), first + 1) + 1)

    def _cut_cost(self, index: int) -> float:
        above, below = self._pieces[index - 1].block, self._pieces[index].block
        if above == below:
            return _CUT_WITHIN_BLOCK
        if (
            self._page.blocks[above].type in _HEADINGS
            or self._pieces[index - 1].end == self._page.title_length
        ):
            return _CUT_AFTER_HEADING
        return _CUT_BEFORE_HEADING if self._page.blocks[below].type in _HEADINGS else 0.0
