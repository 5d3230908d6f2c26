"""A line in the log now and then, for work that may take long."""

import logging
import time
from collections.abc import Iterable, Iterator

log = logging.getLogger(__name__)


_SECONDS = 10


def reported[T](items: Iterable[T], message: str) -> Iterator[T]:
    """`message` has a `%s` for how many are done."""
    last = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() > last + _SECONDS:
            last = time.monotonic()
            log.info(message, f"{done:,}")
        yield item
