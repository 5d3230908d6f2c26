"""`search`."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from notion_search_assets.cli.terminal import Json, printable, say, show

if TYPE_CHECKING:
    from notion_search_assets.search import Hit

_TIMES = ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"]


def search(
    query: Annotated[str, typer.Argument(help='Any text. "Quoted words" must appear as a phrase.')],
    workspace: Annotated[
        str | None, typer.Option(metavar="ID", help="Needed where there are several.")
    ] = None,
    user: Annotated[
        str, typer.Option("--as", metavar="USER", help="Find only what this user reads.")
    ] = "owner",
    mode: Annotated[Literal["lexical", "vector", "hybrid"], typer.Option()] = "hybrid",
    limit: Annotated[int, typer.Option(metavar="N")] = 10,
    ancestor: Annotated[
        str | None, typer.Option(metavar="PAGE", help="Only this page and those below it.")
    ] = None,
    author: Annotated[str | None, typer.Option(metavar="USER", help="Only what this user wrote.")] = None,
    edited_after: Annotated[datetime | None, typer.Option(metavar="DATE", formats=_TIMES)] = None,
    edited_before: Annotated[datetime | None, typer.Option(metavar="DATE", formats=_TIMES)] = None,
    as_json: Json = False,
) -> None:
    """Find pages, best first."""
    from notion_search_assets.search import SearchClient
    from notion_search_assets.settings import load_settings

    with SearchClient(load_settings()) as client:
        hits = client.search(
            query,
            workspace=workspace,
            user=user,
            mode=mode,
            limit=limit,
            ancestor=ancestor,
            author=author,
            edited_after=edited_after,
            edited_before=edited_before,
        )
    if as_json:
        show(as_json, [asdict(hit) for hit in hits], "")
    else:
        print_hits(hits)


def print_hits(hits: Sequence[Hit]) -> None:
    for rank, hit in enumerate(hits, 1):
        title = typer.style(printable(hit.title) or "Untitled", bold=True)
        typer.echo(f"{rank:2}. {title}  {typer.style(printable(hit.source), dim=True)}")
        if hit.snippet:
            typer.echo(f"    {_highlighted(hit)}")
    if not hits:
        say("No pages found.")


def _highlighted(hit: Hit) -> str:
    parts, done = [], 0
    for start, end in hit.highlights:
        parts += [
            printable(hit.snippet[done:start]),
            typer.style(printable(hit.snippet[start:end]), fg="yellow"),
        ]
        done = end
    return "".join([*parts, printable(hit.snippet[done:])])
