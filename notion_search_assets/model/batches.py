"""Bounded batches of a stream."""

from collections.abc import Callable, Iterable, Iterator


def batched_by_size[T](items: Iterable[T], limit: int, size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Each batch ends with the item that brings it to the limit."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= limit:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
