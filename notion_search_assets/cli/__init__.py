"""The `notion-search` command. Each command imports what it needs as it runs, so that the rest start fast."""

import atexit
import gc
import logging
import sys
import traceback
import warnings

import typer

from notion_search_assets.cli import building, demo, indexing, live, loading, operating, searching
from notion_search_assets.cli.terminal import ProgressHandler, open_home, warn
from notion_search_assets.model.errors import SearchError
from notion_search_assets.storage.collector import collect_rarely

app = typer.Typer(
    help="Keyword and vector search for workspaces of nested, permissioned pages.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    demo.demo,
    loading.ingest,
    loading.erase,
    building.build,
    indexing.index,
    indexing.preflight,
    searching.search,
    live.publish,
    live.sync,
    live.verify,
    building.validate,
    building.promote,
    building.rollback,
    building.forget,
    operating.status,
    operating.ui,
    operating.down,
):
    app.command()(_command)


def _skip_last_collection() -> None:
    # Triton, which torch may import, prints a list of all its objects that were not collected.
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    collect_rarely()
    atexit.register(_skip_last_collection)
    # Libraries' notes to their callers are nothing that a user can act on.
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    # Without a handler here, a library that logs to the root adds one, and every retry prints a traceback.
    logging.getLogger().addHandler(logging.NullHandler())
    logger = logging.getLogger("notion_search_assets")
    logger.setLevel(logging.INFO)
    logger.addHandler(ProgressHandler())
    logger.propagate = False
    try:
        app(prog_name="notion-search")
    except SearchError as error:
        warn(f"Error: {error}")
        sys.exit(1)
    except Exception:  # noqa: BLE001
        from notion_search_assets.workflows.failures import explain_trace

        warn(f"Error: {explain_trace(open_home(), traceback.format_exc())}")
        sys.exit(1)
