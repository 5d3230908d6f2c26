"""What the commands share: the home, and writing to a terminal."""

import json
import logging
import re
import sys
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

import typer

from notion_search_assets.model.wording import counted

if TYPE_CHECKING:
    from notion_search_assets.services.spark import Spark
    from notion_search_assets.storage.home import Home

Json = Annotated[bool, typer.Option("--json", help="Print one JSON value. Progress goes to standard error.")]

# Control characters, and those that reorder text. Ids and file names may hold any of them.
_UNSAFE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def open_home() -> Home:
    from notion_search_assets.settings import load_settings
    from notion_search_assets.storage.home import Home

    return Home(load_settings())


def lazy_spark(home: Home) -> Spark:
    from notion_search_assets.services.spark import spark_session

    return cache(lambda: spark_session(home))


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "") -> None:
    typer.echo(printable(text))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def show(as_json: bool, value: Any, text: str) -> None:
    if as_json:
        print(json.dumps(value, default=str), flush=True)
    else:
        say(text)


def vector_cost(numbers: dict[str, Any]) -> str:
    return (
        f"{counted(numbers['chunks_embedded'], 'chunk')} embedded "
        f"({counted(numbers['tokens_embedded'], 'token')}), "
        f"{numbers['chunks_reused']:,} reused, {numbers['chunks_patched']:,} patched, "
        f"{numbers['chunks_deleted']:,} deleted"
    )


class ProgressHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(f"{'Warning: ' if record.levelno >= logging.WARNING else ''}{record.getMessage()}")
