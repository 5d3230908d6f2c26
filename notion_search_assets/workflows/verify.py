"""Comparing both indices with the truth, and healing them."""

import logging
from collections import defaultdict
from contextlib import suppress
from itertools import batched
from typing import NamedTuple

from notion_search_assets.lexical.builds import Build, Builds
from notion_search_assets.lexical.faults import Drift
from notion_search_assets.lexical.writer import IndexWriter
from notion_search_assets.mirror.store import Mirror
from notion_search_assets.model.errors import SearchError
from notion_search_assets.services.spark import Spark
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.members import MEMBERSHIP_TABLES, Members
from notion_search_assets.vector.cost import Cost
from notion_search_assets.vector.index import VectorIndex
from notion_search_assets.vector.store import Unreadable
from notion_search_assets.workflows.live import absorb_lake, drain_build
from notion_search_assets.workflows.plan import BuildPlan, plan_of_lake
from notion_search_assets.workflows.truth import compare_with_truth, truth_of, unseen_records

log = logging.getLogger(__name__)

_FAULTS_AT_ONCE = 50_000


class Counts(NamedTuple):
    missing: int = 0
    stale: int = 0
    extra: int = 0

    def plus(self, other: Counts) -> Counts:
        return Counts(*map(sum, zip(self, other, strict=True)))

    def __str__(self) -> str:
        return f"{self.missing:,} missing, {self.stale:,} stale, {self.extra:,} extra"


class Verdict(NamedTuple):
    """What was found in each index, or None for one that was never built. `left` is what still drifts."""

    documents: Counts | None
    vectors: Counts | None
    left: Counts
    cost: Cost

    @property
    def found(self) -> Counts:
        return (self.documents or Counts()).plus(self.vectors or Counts())


def verify(home: Home, spark: Spark, *, repair: bool = False) -> Verdict:
    plan, left, cost = plan_of_lake(home), Counts(), Cost()
    documents = vectors = None
    if build := Builds(home).serving():
        log.info("Comparing the documents of build %s with the truth", build.id)
        drift = compare_with_truth(home, spark, build, plan)
        documents = left = _counts(drift)
        if repair and any(documents):
            repair_documents(home, build, drift)
            left = _counts(compare_with_truth(home, spark, build, plan))
    index, mirror = VectorIndex(home), Mirror(home)
    if built := index.workspaces():
        log.info("Comparing the vectors with the truth")
        vectors = Counts()
        for workspace in sorted({*built, *plan.workspaces, *mirror.revisions()}):
            found = remaining = _audit_vectors(home, index, mirror, plan, workspace)
            if repair and any(found):
                cost += index.repair(workspace)
                remaining = _audit_vectors(home, index, mirror, plan, workspace)
            vectors, left = vectors.plus(found), left.plus(remaining)
    if documents is None and vectors is None:
        raise SearchError("Nothing is built yet, so there is nothing to verify. Run `notion-search build`.")
    if repair:
        _repair_membership(home, mirror, plan)
    return Verdict(documents, vectors, left, cost)


def repair_documents(home: Home, build: Build, drift: Drift) -> None:
    """Removes extra documents, and has the others written again through the change log."""
    mirror = Mirror(home)
    IndexWriter(home, build).remove(drift.faults)
    lake = mirror.lake.manifest()
    # Once the mirror holds a workspace, no build from an older lake can bring its buried documents back.
    drifted = {str(fault.source.get("workspace")) for fault in drift.faults}
    absorb_lake(mirror, drifted.intersection(lake.by_workspace).union(mirror.revisions()))
    for faults in batched(drift.faults, _FAULTS_AT_ONCE):
        by_workspace = defaultdict(list)
        for fault in faults:
            if fault.kind != "extra":
                by_workspace[fault.source["workspace"]].append(fault)
        for workspace, own in by_workspace.items():
            above = max(fault.version or 0 for fault in own)
            mirror.touch(workspace, [fault.source["block_id"] for fault in own], lake, above)
    drain_build(home, mirror, build)


def _repair_membership(home: Home, mirror: Mirror, plan: BuildPlan) -> None:
    """Lost events may have taken someone out of a group, which no document shows."""
    for workspace in plan.workspaces:
        records = mirror.lake.records(plan.lake, workspace)
        Members(home).merge([record for record in records if record.table in MEMBERSHIP_TABLES], [workspace])


def _audit_vectors(home: Home, index: VectorIndex, mirror: Mirror, plan: BuildPlan, workspace: str) -> Counts:
    with mirror.view(workspace) as view:
        # The vectors of a live workspace follow the mirror, so they lack what it lacks.
        ahead = view.lacking(unseen_records(mirror, view, plan.lake)) if view.revision else ()
    if not view.revision:
        with truth_of(home, mirror, plan.lake, workspace) as truth:
            drift = index.audit(workspace, truth.pages, since=0)
    else:
        with suppress(Unreadable):  # The audit reports it.
            if index.is_as_written(workspace):
                index.drain(workspace)
                index.embed_waiting(workspace)
        drift = index.audit(workspace, (), since=view.revision)
    return Counts(drift.missing, drift.stale + len(ahead), drift.extra)


def _counts(drift: Drift) -> Counts:
    return Counts(drift.missing, drift.stale, drift.extra)
