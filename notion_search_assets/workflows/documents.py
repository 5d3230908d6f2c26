"""From the pinned lake to each workspace's metadata cache and documents. Unchanged ones are reused."""

import logging
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from notion_search_assets.lake.artifacts import Artifact, Catalog
from notion_search_assets.lake.cache_job import fill_cache
from notion_search_assets.lake.document_job import WorkspaceDocuments, write_documents
from notion_search_assets.lake.metadata_cache import CachedWorkspace
from notion_search_assets.mirror.remake import remake_members
from notion_search_assets.model.errors import SearchError
from notion_search_assets.services.spark import Spark
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.members import Members
from notion_search_assets.storage.slices import DocumentSlice
from notion_search_assets.workflows.plan import BuildPlan

log = logging.getLogger(__name__)


class Made[A: Artifact](NamedTuple):
    artifacts: dict[str, A]
    computed: int


def cache_metadata(
    home: Home, spark: Spark, plan: BuildPlan, workspaces: Collection[str]
) -> Made[CachedWorkspace]:
    def compute(missing: list[str]) -> dict[str, CachedWorkspace]:
        if not plan.kept.by_workspace.keys().isdisjoint(missing):
            raise SearchError("Files that build_plan counted on are gone. Materialize it again.")
        log.info("Resolving the pages of %d of %d workspaces", len(missing), len(plan.workspaces))
        return {cache.workspace: cache for cache in fill_cache(home, spark(), plan.lake, missing)}

    made = _ensure(Catalog(home, CachedWorkspace), plan.cache_keys(workspaces), compute)
    membership = [record for cache in made.artifacts.values() for record in cache.membership]
    remake_members(home, membership)
    Members(home).merge(membership, workspaces)
    return made


def make_documents(
    home: Home, spark: Spark, plan: BuildPlan, workspaces: Collection[str]
) -> Made[WorkspaceDocuments]:
    def compute(missing: list[str]) -> dict[str, WorkspaceDocuments]:
        caches = required_caches(home, plan, missing)
        log.info("Writing the documents of %d of %d workspaces", len(missing), len(plan.workspaces))
        return write_documents(home, spark(), list(caches.values()))

    return _ensure(Catalog(home, WorkspaceDocuments), plan.document_keys(workspaces), compute)


def required_caches(home: Home, plan: BuildPlan, workspaces: Collection[str]) -> dict[str, CachedWorkspace]:
    return _require(home, CachedWorkspace, plan.cache_keys(workspaces))


def required_slices(home: Home, plan: BuildPlan) -> list[DocumentSlice]:
    """Every workspace's documents: an index never holds fewer."""
    documents = _require(home, WorkspaceDocuments, plan.document_keys(plan.workspaces))
    return [part for made in documents.values() for part in made.slices]


def _ensure[A: Artifact](
    catalog: Catalog[A], keys: Mapping[str, str], compute: Callable[[list[str]], dict[str, A]]
) -> Made[A]:
    found = catalog.find(keys)
    missing = [workspace for workspace in keys if workspace not in found]
    if missing:
        made = compute(missing)
        catalog.add({keys[workspace]: made[workspace] for workspace in missing})
        found |= made
    return Made(found, len(missing))


def _require[A: Artifact](home: Home, kind: type[A], keys: Mapping[str, str]) -> dict[str, A]:
    found = Catalog(home, kind).find(keys)
    if missing := [workspace for workspace in keys if workspace not in found]:
        raise SearchError(
            f"{kind.STAGE} is missing or out of date for {len(missing):,} of the workspaces: "
            f"{', '.join(map(repr, missing[:5]))}. Materialize it for them, or run `notion-search build`."
        )
    return found
