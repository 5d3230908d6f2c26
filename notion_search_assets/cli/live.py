"""`publish`, `sync` and `verify`."""

import signal
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from notion_search_assets.cli.terminal import Json, lazy_spark, open_home, show, vector_cost, warn
from notion_search_assets.model.wording import counted

if TYPE_CHECKING:
    from notion_search_assets.storage.home import Home


def publish(
    file: Annotated[Path, typer.Argument(help="Records, as JSON Lines.")], as_json: Json = False
) -> None:
    """Send records to the change topic."""
    from notion_search_assets.workflows.publish import publish_file

    result = publish_file(open_home(), file)
    rejected = f" Rejected {counted(result.rejected, 'line')}." if result.rejected else ""
    show(as_json, result._asdict(), f"Published {counted(result.published, 'record')}.{rejected}")


def sync(
    follow: Annotated[
        bool, typer.Option("--follow", help="Keep applying changes until interrupted.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Apply the changes on the topic to both indices."""
    from collections import Counter

    from notion_search_assets.workflows import sync as live
    from notion_search_assets.workflows.intake import needs_first_build

    home, stop = open_home(), threading.Event()
    spark, numbers = lazy_spark(home), Counter[str]()
    if not follow:
        numbers.update(live.sync(home, spark).numbers())
        numbers.update(_first_build(home))
    else:
        while needs_first_build(home):
            numbers.update(live.sync(home, spark).numbers())
            numbers.update(_first_build(home))
            stop.wait(1)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        numbers.update(live.follow(home, spark, stop).numbers())
    notes = [
        f", {numbers[name]:,} {wording}"
        for name, wording in (
            ("rejected", "rejected"),
            ("superseded", "older than a known copy"),
            ("lost", "lost"),
        )
        if numbers[name]
    ]
    show(
        as_json,
        dict(numbers),
        f"{counted(numbers['events'], 'event')}{''.join(notes)}. {vector_cost(numbers)}.",
    )


def verify(
    repair: Annotated[bool, typer.Option("--repair", help="Heal what is found.")] = False,
    as_json: Json = False,
) -> None:
    """Compare both indices with the truth. Exits 1 on drift left unrepaired."""
    from notion_search_assets.workflows.verify import verify

    home = open_home()
    verdict = verify(home, lazy_spark(home), repair=repair)
    indices = {"documents": verdict.documents, "vectors": verdict.vectors}
    value = {
        **verdict.found._asdict(),
        **{name: counts._asdict() if counts else None for name, counts in indices.items()},
        "unrepaired": sum(verdict.left),
    }
    lines = [f"{name.capitalize()}: {counts or 'not built'}." for name, counts in indices.items()]
    if any(verdict.left):
        lines.append(
            f"Left unrepaired: {verdict.left}." if repair else "`notion-search verify --repair` heals this."
        )
    elif any(verdict.found):
        lines.append("All of it is repaired.")
    show(as_json, value, "\n".join(lines))
    if any(verdict.left):
        raise typer.Exit(1)


def _first_build(home: Home) -> dict[str, int]:
    """Changes need indices to go into. Returns what building them cost."""
    from notion_search_assets.lake.store import Lake
    from notion_search_assets.workflows.intake import needs_first_build

    if not needs_first_build(home) or not Lake(home).manifest().files:
        return {}
    from notion_search_assets.defs.launch import COSTS, run_build

    warn("Nothing is built yet, so the first build runs now")
    built = run_build(home)
    return {name: built[name] for name in COSTS}
