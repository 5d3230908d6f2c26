"""Loads files into the lake: all of them or none, and only what they change."""

import logging
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

from notion_search_assets.lake.importers.intake import Intake
from notion_search_assets.lake.importers.origins import Origins
from notion_search_assets.lake.importers.quarantine import open_quarantine
from notion_search_assets.lake.importers.removal import Absences, remove_left_out
from notion_search_assets.lake.importers.sources import open_sources
from notion_search_assets.lake.importers.staging import Staging
from notion_search_assets.lake.manifest import LakeManifest
from notion_search_assets.lake.sequencer import Sequencer
from notion_search_assets.mirror.store import Mirror
from notion_search_assets.model.errors import SearchError
from notion_search_assets.model.records import MAX_ID_BYTES, BadRecord, Record, Rejection, is_id
from notion_search_assets.storage.erased import WorkspaceErased
from notion_search_assets.storage.files import Location
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.members import MEMBERSHIP_TABLES, Members

log = logging.getLogger(__name__)

_EXAMPLES = 5


class Ingested(NamedTuple):
    """`pages` and `blocks`, which include pages, count the input. `changed` counts the records written."""

    workspaces: list[str]
    pages: int
    blocks: int
    changed: int
    absent_pages: int
    deleted_pages: int
    rejected: int
    rejections: list[Rejection]
    quarantine: Location | None


def ingest(
    home: Home,
    paths: Iterable[Path],
    *,
    workspace: str | None = None,
    grants: Sequence[str] = (),
    replace: bool = False,
) -> Ingested:
    for name in (*grants, *([] if workspace is None else [workspace])):
        if not is_id(name):
            raise SearchError(
                f"A workspace or user needs a name of 1 to {MAX_ID_BYTES:,} bytes: {name!r:.60}"
            )
    mirror, written = Mirror(home), _Written()
    with ExitStack() as resources:
        sources = open_sources(paths, home.scratch, resources)
        quarantine = resources.enter_context(open_quarantine(home))
        try:
            with mirror.lake.transaction() as (manifest, add):
                truth = _Truth(mirror, manifest)
                next_seq = Sequencer(truth.highest_seq)
                staging = resources.enter_context(closing(Staging(truth.records, next_seq)))
                erased = mirror.lake.erased.all()
                origins = Origins(home, lambda id: id in staging.drafts or id in erased or truth.holds(id))
                intake = Intake(staging, next_seq, origins, quarantine, workspace, grants, replace)
                add(written.passing(intake.take(sources, cache(lambda id: not truth.holds(id)))))
                if barren := [source for source in sources if not source.accepted]:
                    raise quarantine.nothing_imported(barren[0])
                for name in erased & set().union(*(source.workspaces for source in sources)):
                    raise WorkspaceErased(name)
                absences = _remove_left_out(intake)
                add(written.passing(_changes(staging)))
                # Before the commit, so that no export is ever in the lake without being recognisable.
                origins.save()
        except BadRecord as cause:
            raise SearchError(f"A change cannot be recorded, and the lake is unchanged: {cause}.") from None
        except (OSError, sqlite3.OperationalError) as error:
            raise SearchError(
                f"Writing failed ({error}). Check for a full disk, then ingest again."
            ) from None
        workspaces = sorted(set().union(*(source.workspaces for source in sources)))
        # The held ones too, in case an earlier ingest was killed at this very point.
        held = [r for d in staging.drafts.values() for table in MEMBERSHIP_TABLES for r in d.held_in(table)]
        Members(home).merge([*held, *written.membership], workspaces)
        quarantine.commit(sources)
    rejected = quarantine.counts.total()
    return Ingested(
        workspaces,
        intake.pages,
        intake.blocks,
        written.count,
        *absences,
        rejected,
        [example for examples in quarantine.examples.values() for example in examples][:_EXAMPLES],
        quarantine.path if rejected else None,
    )


class _Truth(NamedTuple):
    """The lake, overlaid by the mirror."""

    mirror: Mirror
    manifest: LakeManifest

    def holds(self, workspace: str) -> bool:
        return workspace in self.manifest.by_workspace or self.mirror.holds(workspace)

    def highest_seq(self, workspace: str) -> int:
        return max(self.manifest.highest_seq(workspace), self.mirror.highest_seq(workspace))

    def records(self, workspace: str) -> Iterator[Record]:
        yield from self.mirror.lake.records(self.manifest, workspace)
        with self.mirror.view(workspace) as view:
            yield from view.records()


class _Written:
    def __init__(self) -> None:
        self.count = 0
        self.membership: list[Record] = []

    def passing(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            self.count += 1
            if record.table in MEMBERSHIP_TABLES:
                self.membership.append(record)
            yield record


def _remove_left_out(intake: Intake) -> Absences:
    replace = intake.replace and not intake.quarantine.counts
    if intake.replace and not replace:
        log.warning("--replace deleted no page, since the rejected input may hold any of them.")
    counts = [
        remove_left_out(draft, intake.whole_pages.get(workspace, ()), replace)
        for workspace, draft in intake.staging.drafts.items()
        if intake.replace or workspace in intake.whole_pages
    ]
    return Absences(sum(count.absent_pages for count in counts), sum(count.deleted_pages for count in counts))


def _changes(staging: Staging) -> Iterator[Record]:
    for workspace, draft in staging.drafts.items():
        yield from draft.changes()
        if draft.outdated:
            log.warning("%d records of %s lost to copies with a higher seq.", draft.outdated, workspace)
