"""`build`, `promote`, `rollback`, `forget` and `validate`."""

from typing import Annotated, Literal

import typer

from notion_search_assets.cli.terminal import Json, lazy_spark, open_home, show, vector_cost
from notion_search_assets.model.wording import counted

_ROWS_SHOWN = 10

Alias = Annotated[str | None, typer.Option(metavar="NAME", help="An alias that `index` builds.")]


def build(
    only: Annotated[Literal["lexical", "vector"] | None, typer.Option(help="Build one index only.")] = None,
    workspace: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Compute only these again. The others stay as they serve."),
    ] = None,
    promote: Annotated[bool, typer.Option(help="Serve the keyword build once it passes, or hold it.")] = True,
    as_json: Json = False,
) -> None:
    """Rebuild the keyword index and bring the vectors up to the lake."""
    from notion_search_assets.defs.launch import run_build

    built = run_build(open_home(), only=only, workspaces=workspace or (), promote=promote)
    lines = []
    if only != "vector":
        lines.append(
            f"Build {built['build']} is {built['state']}, with {counted(built['documents'], 'document')}."
        )
        lines.append(f"Report: {built['report']}")
    if only != "lexical":
        lines.append(f"Vectors: {vector_cost(built)}.")
    if only == "vector":
        lines.append("The keyword index keeps its pages and readers until it is built too.")
    show(as_json, built, "\n".join(lines))


def promote(alias: Alias = None, as_json: Json = False) -> None:
    """Serve the build that `--no-promote` held."""
    from notion_search_assets.workflows import cutover
    from notion_search_assets.workflows.own_index import cutover as own

    home = open_home()
    alias = own.meant_alias(home, alias)
    served = own.promote(home, alias) if alias else cutover.promote(home)
    show(as_json, {"serving_build": served.id}, f"Build {served.id} is serving.")


def rollback(
    alias: Alias = None,
    discard_writes: Annotated[
        bool, typer.Option("--discard-writes", help="Go ahead though your indexer's writes are lost.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Serve the previous build again, with every later edit."""
    from notion_search_assets.workflows.cutover import roll_back
    from notion_search_assets.workflows.own_index import cutover as own

    home = open_home()
    if alias := own.meant_alias(home, alias):
        served = own.roll_back(home, alias, discard_writes=discard_writes)
    else:
        served = roll_back(home, lazy_spark(home))
    name = f"Build {served.id}" if served else "The adopted index"
    show(as_json, {"serving_build": served.id if served else None}, f"{name} is serving again.")


def forget(
    build: Annotated[str, typer.Argument(help="The build's id, as `status` shows it.")], as_json: Json = False
) -> None:
    """Remove a build that does not serve, even if its cluster is gone."""
    from notion_search_assets.workflows.retention import forget_build

    forget_build(open_home(), build)
    show(as_json, {"forgotten": build}, f"Build {build} is forgotten.")


def validate(
    candidate: Annotated[str, typer.Argument(help="JSONL documents to check: a file or a folder.")],
    reference: Annotated[str, typer.Argument(help="The documents that they should equal.")],
    as_json: Json = False,
) -> None:
    """Run both validators on two sets of documents. Exits 1 on a failure."""
    from notion_search_assets.validate.files import validate_files

    home = open_home()
    results = validate_files(home, lazy_spark(home), home.locate(candidate), home.locate(reference))
    passed = all(result.passed for result in results)
    lines = []
    for result in results:
        lines.append(f"{result.name}: {'passed' if result.passed else 'FAILED'}. {result.summary}")
        for row in () if result.passed else result.rows[:_ROWS_SHOWN]:
            lines.append("  " + ", ".join(f"{name}: {value}" for name, value in row.items()))
    show(as_json, {"passed": passed, "checks": [result.model_dump() for result in results]}, "\n".join(lines))
    if not passed:
        raise typer.Exit(1)
