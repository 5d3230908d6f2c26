"""A user's JSON Lines files, read with the place of any fault."""

import codecs
import gzip
import zlib
from collections.abc import Callable, Iterator
from functools import partial

import orjson

from notion_search_assets.model.errors import SearchError
from notion_search_assets.storage.files import Location, demand_listable, is_marker, listing, reading, stat_of

MAX_LINE_BYTES = 100 * 2**20
"""The engine's own default limit for a request."""


def input_files(path: Location) -> list[Location]:
    """A file, or those under a folder but for hidden ones and markers such as Spark's `_SUCCESS`."""
    if stat_of(path):
        return [path]
    demand_listable(path)
    names = listing(path)
    if not (names or path.is_dir()):
        problem = "can be read only once" if path.exists() else "does not exist"
        raise SearchError(f"{path} {problem}. Give a JSONL file, a .gz of one, or a folder of them.")
    return [path / name for name in names if not any(map(is_marker, name.split("/")))]


def parse_lines[T](path: Location, parse: Callable[[bytes], T], remedy: str) -> Iterator[tuple[int, T]]:
    """Each line's number and what `parse` makes of it. Its `ValueError` is reported with the place."""
    number = 0
    try:
        with reading(path) as stream:
            file = gzip.GzipFile(fileobj=stream) if path.suffix.lower() == ".gz" else stream
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), b""), 1):
                if len(line) > MAX_LINE_BYTES:
                    raise ValueError(f"longer than the limit of {MAX_LINE_BYTES // 2**20} MB")
                if text := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, parse(text)
    except (ValueError, orjson.JSONEncodeError) as error:
        cause = f"not valid JSON ({error.msg})" if isinstance(error, orjson.JSONDecodeError) else error
        raise SearchError(f"{path}, line {number}: {cause}. {remedy}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise SearchError(f"{path} cannot be read at line {number + 1}: {error}. Write it again.") from None


def as_name(field: str, value: object) -> str:
    if type(value) not in (str, int):
        raise ValueError(f"{field} must be text or a whole number, not {value!r:.60}")
    return str(value)
