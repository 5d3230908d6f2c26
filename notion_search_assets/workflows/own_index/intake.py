"""Copying a user's documents into slices, checking each one. No cluster is involved."""

import logging
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from notion_search_assets.lexical.builds import Build
from notion_search_assets.lexical.definition import IndexDefinition
from notion_search_assets.lexical.dynamic import Witnesses
from notion_search_assets.lexical.partition import AssignedSlice, split_folder
from notion_search_assets.model.envelope import Document
from notion_search_assets.model.errors import SearchError
from notion_search_assets.services.spark import Spark
from notion_search_assets.storage.files import Location, remove_tree
from notion_search_assets.storage.hadoop import hadoop_options, hadoop_path
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.slices import SLICE_BYTES, Slice, SliceWriter
from notion_search_assets.validate.catalog import CatalogRule, document_key
from notion_search_assets.validate.comparison import repeated_keys
from notion_search_assets.validate.jobs import run_tasks
from notion_search_assets.workflows.own_index.files import InputFile, find_files
from notion_search_assets.workflows.own_index.record import Intake

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

log = logging.getLogger(__name__)

IndexOf = Callable[[str, int], int]
_BUFFER_BYTES = 8 * SLICE_BYTES


class Taken(NamedTuple):
    intake: Intake
    witnesses: Iterator[bytes]
    """The first documents to hold each field, in the input's order."""


def take_in(
    home: Home,
    spark: Spark,
    build: Build,
    definition: IndexDefinition,
    documents: list[InputFile] | DataFrame,
    index_of: IndexOf,
) -> Taken:
    name = f"{split_folder(build)}/{Intake.ASSET}"
    folder = home.artifacts / name
    Intake.discard(home, build)
    remove_tree(folder)
    frame = folder / "frame"
    try:
        if not isinstance(documents, list):
            documents.write.options(**hadoop_options(home.settings.s3)).parquet(hadoop_path(frame))
            documents = find_files(frame, "The DataFrame")
        copy = partial(_copy, home.artifacts, name, definition, index_of)
        copies = run_tasks(spark, copy, documents)
        slices = [part for parts, _ in copies for part in parts]
        rule = CatalogRule(home.settings.validation.stratify_by)
        if keys := set(repeated_keys(spark, home.artifacts, slices, rule)):
            _refuse_repeats(documents, keys)
    except SearchError:
        remove_tree(folder)
        raise
    finally:
        remove_tree(frame)
    log.info("Read %d documents", sum(part.count for part in slices))
    witnesses = (line for _, parts in copies for part in parts for line in part.lines(home.artifacts))
    return Taken(Intake(slices=tuple(slices)).store(home, build), witnesses)


def _copy(
    root: Location, folder: str, definition: IndexDefinition, index_of: IndexOf, file: InputFile
) -> tuple[list[AssignedSlice], list[Slice]]:
    slices: list[AssignedSlice] = []
    witness_slices: list[Slice] = []
    witnesses, picked = Witnesses(definition.mappings), list[bytes]()
    runs: dict[tuple[bool, int], list[bytes]] = defaultdict(list)
    with SliceWriter(root, folder) as writer:

        def flush() -> None:
            for (deleted, number), lines in runs.items():
                parts = writer.write(lines)
                slices.extend(AssignedSlice(**dict(part), deleted=deleted, number=number) for part in parts)
            witness_slices.extend(writer.write(picked))
            runs.clear()
            picked.clear()

        size = 0
        for place, envelope in file.documents():
            document, line = envelope.document, envelope.line()
            runs[document.deleted, _index_number(index_of, document, definition.indices, place)].append(line)
            if (definition.deleted_alias or not document.deleted) and witnesses.picks(document.source):
                picked.append(line)
            size += len(line)
            if size > _BUFFER_BYTES:
                flush()
                size = 0
        flush()
    return slices, witness_slices


def _index_number(index_of: IndexOf, document: Document, indices: int, place: str) -> int:
    try:
        number = operator.index(index_of(document.routing or document.id, indices))
    except Exception as error:
        raise SearchError(f"{place}: index_of failed on the document {document.id!r}: {error!r}.") from error
    if not 0 <= number < indices:
        raise SearchError(
            f"{place}: index_of gave {number} for the document {document.id!r}. "
            f"With indices={indices}, it must give a number from 0 to {indices - 1}."
        )
    return number


def _refuse_repeats(files: Sequence[InputFile], keys: set[int]) -> None:
    """Returns only if different ids share each key."""
    seen: dict[str, str] = {}
    for file in files:
        for place, envelope in file.documents():
            id_ = envelope.document.id
            if document_key(envelope.line()) in keys and seen.setdefault(id_, place) != place:
                raise SearchError(
                    f"{place}: the id {id_!r} is also at {seen[id_]}. Keep the latest copy alone: "
                    "an id must be unique across routings, and among the deleted documents too."
                )
