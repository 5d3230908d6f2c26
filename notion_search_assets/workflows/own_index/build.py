"""`build_index`: a user's documents and mapping in, a restored and verified index behind their alias out."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from notion_search_assets.lexical.builders import demand_fitting_settings, release_builders
from notion_search_assets.lexical.builds import Build, Builds
from notion_search_assets.lexical.cluster import address_of
from notion_search_assets.lexical.definition import IndexDefinition, hashed_index
from notion_search_assets.lexical.own_definition import define_own_index
from notion_search_assets.lexical.template import ensure_template
from notion_search_assets.model.errors import SearchError
from notion_search_assets.services.spark import Spark, spark_session
from notion_search_assets.settings import Settings, load_settings
from notion_search_assets.storage.files import Location, locate
from notion_search_assets.storage.home import Home
from notion_search_assets.workflows.cutover import hold
from notion_search_assets.workflows.own_index import steps
from notion_search_assets.workflows.own_index.cutover import cut_over, demand_no_loss
from notion_search_assets.workflows.own_index.files import InputFile, find_files
from notion_search_assets.workflows.own_index.intake import IndexOf, take_in
from notion_search_assets.workflows.own_index.record import Intake, Opening
from notion_search_assets.workflows.plan import building
from notion_search_assets.workflows.record import report_path, stage

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

type Documents = str | os.PathLike[str] | DataFrame

_CLOCK_SKEW_SECONDS = 60


@dataclass(frozen=True)
class IndexBuild:
    """`documents` were indexed, the mappings `rejected` some, and deleted ones may be `left_out`."""

    id: str
    alias: str
    state: Literal["open", "held", "serving"]
    opened_at: datetime | None
    report: Location
    documents: int = 0
    rejected: int = 0
    left_out: int = 0


def build_index(
    documents: Documents | None,
    mapping: str | os.PathLike[str] | Mapping[str, Any],
    alias: str,
    *,
    watermark: datetime | None = None,
    deleted_alias: str | None = None,
    indices: int = 1,
    index_of: Callable[[str, int], int] = hashed_index,
    stratify_by: str | None = None,
    promote: bool = True,
    settings: Settings | None = None,
) -> IndexBuild:
    """Builds, restores and verifies indices of `documents`, then moves `alias` to them.

    `documents` are rows of `{id, routing, version, deleted, source}`: a JSON Lines or Parquet file, a folder
    of them, or a Spark DataFrame. `mapping` is the body that would create the index, or its file.
    `index_of(routing or id, indices)` gives a document's index, counting from 0.

    An alias that is being written to takes two calls. The first, with `documents=None`, opens the build to
    the online indexer. The second gives an export whose `watermark` is later than that `opened_at`.

    Raises `SearchError`, with the cause and the remedy.
    """
    settings = settings or load_settings()
    if stratify_by is not None:
        validation = settings.validation.model_copy(update={"stratify_by": stratify_by})
        settings = settings.model_copy(update={"validation": validation})
    body = mapping if isinstance(mapping, Mapping) else Path(mapping)
    definition = define_own_index(settings.lexical, body, alias, deleted_alias, indices)
    if documents is None and watermark is not None:
        raise SearchError("A watermark describes an export. Give the documents too.")
    is_path = isinstance(documents, str | os.PathLike)
    source = find_files(locate(os.fspath(documents), settings.s3).absolute()) if is_path else documents  # type: ignore[arg-type]
    with closing(Home(settings)) as home, building(home), _own_remedies():
        try:
            demand_fitting_settings(home)
            if source is None:
                return _result(home, _open(home, definition), "open")
            return _finish(home, definition, source, index_of, watermark, promote)  # type: ignore[arg-type]
        finally:
            release_builders(home)


def _open(home: Home, definition: IndexDefinition) -> Build:
    build, opening = _opened(home, definition)
    if build and opening and not build.is_swapped() and _fits(home, build, opening, definition):
        return build
    build = Builds(home).create(definition)
    steps.inspect_cluster(home, build)
    ensure_template(home, build)  # A private node tries the mappings first.
    steps.open_for_writes(home, build)
    # In this order, a write that the marks pass over is earlier than any watermark, and so in the export.
    marks = steps.inspect_cluster(home, build)
    Opening(definition=definition, marks=marks, opened_at=time.time()).store(home, build)
    return build


def _finish(
    home: Home,
    definition: IndexDefinition,
    source: list[InputFile] | DataFrame,
    index_of: IndexOf,
    watermark: datetime | None,
    promote: bool,
) -> IndexBuild:
    build = _build_for(home, definition, watermark).model_copy(update={"definition": definition})
    spark: Spark = cache(lambda: _session(home) if isinstance(source, list) else source.sparkSession)
    with stage(home, build.id, Intake.ASSET):
        intake, witnesses = take_in(home, spark, build, definition, source, index_of)
    steps.validate_documents(home, spark, build, intake)
    if watermark is None:
        marks = steps.inspect_cluster(home, build)
        Opening(definition=definition, marks=marks, opened_at=None).store(home, build)
    snapshot = steps.build_snapshot(home, spark, build, intake, witnesses)
    if watermark is None:
        steps.open_for_writes(home, build)
    steps.restore_and_verify(home, spark, build, intake)
    with stage(home, build.id, "serving_indices"):
        if promote:
            cut_over(home, build)
        else:
            demand_no_loss(home, build)
            hold(home, build)
    left_out = sum(part.count for part in intake.slices) - snapshot.documents - snapshot.rejected
    return _result(
        home, build, "serving" if promote else "held", snapshot.documents, snapshot.rejected, left_out
    )


def _build_for(home: Home, definition: IndexDefinition, watermark: datetime | None) -> Build:
    build, opening = _opened(home, definition)
    if watermark is None:
        if build and not build.is_swapped():
            raise SearchError(
                f"Build {build.id} of {definition.alias} is open. Give the export's watermark to finish it."
            )
        return Builds(home).create(definition)
    if build is None or opening is None or opening.opened_at is None:
        raise SearchError(
            f"No build of {definition.alias} is open, so writes since the export went to no new index. "
            "Run `notion-search index --open` (documents=None), then export again."
        )
    if not _fits(home, build, opening, definition):
        raise SearchError(
            f"Build {build.id} was opened with another mapping, index count, deleted alias or cluster. "
            "Give the same ones, or open a new build and export again."
        )
    _demand_later(watermark, opening.opened_at)
    return build


def _demand_later(watermark: datetime, opened_at: float) -> None:
    if watermark.utcoffset() is None:
        raise SearchError(f"The watermark {watermark.isoformat()} has no time zone. Add one, such as Z.")
    if watermark.timestamp() > time.time() + _CLOCK_SKEW_SECONDS:
        raise SearchError(f"The watermark {watermark.isoformat()} is in the future. Check its time zone.")
    if watermark <= (opened := datetime.fromtimestamp(opened_at, UTC)):
        raise SearchError(
            f"The watermark {watermark.isoformat()} is not later than the opening at {opened.isoformat()}, "
            "so changes in between would be lost. The build stays open: export again, and give that."
        )


def _opened(home: Home, definition: IndexDefinition) -> tuple[Build, Opening] | tuple[None, None]:
    build = Builds(home, definition.alias).unfinished()
    opening = Opening.find(home, build) if build else None
    return (build, opening) if build and opening and opening.opened_at is not None else (None, None)


def _fits(home: Home, build: Build, opening: Opening, definition: IndexDefinition) -> bool:
    engine = home.settings.engine
    return (opening.definition, build.cluster, build.snapshots) == (
        definition,
        address_of(engine),
        engine.snapshots,
    )


def _session(home: Home) -> SparkSession:
    """The caller's session is used as it is, since `spark_session` would change its settings."""
    from pyspark.sql import SparkSession

    return SparkSession.getActiveSession() or spark_session(home)


def _result(home: Home, build: Build, state: Literal["open", "held", "serving"], *counts: int) -> IndexBuild:
    opened_at = Opening.demand(home, build).opened_at
    opened = None if opened_at is None else datetime.fromtimestamp(opened_at, UTC)
    alias = build.definition.read_alias("alive")
    return IndexBuild(build.id, alias, state, opened, report_path(home, build.id), *counts)


@contextmanager
def _own_remedies() -> Iterator[None]:
    """The common steps name the command that builds the blocks."""
    try:
        yield
    except SearchError as error:
        error.args = (str(error).replace("`notion-search build`", "`notion-search index`"),)
        raise
