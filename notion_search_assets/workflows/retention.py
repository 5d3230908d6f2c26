"""Removing what no build needs any more."""

from notion_search_assets.lake.artifacts import Catalog
from notion_search_assets.lake.document_job import WorkspaceDocuments
from notion_search_assets.lake.metadata_cache import CachedWorkspace
from notion_search_assets.lake.store import Lake
from notion_search_assets.lexical.builds import Builds
from notion_search_assets.lexical.retention import clean_up, give_up
from notion_search_assets.mirror.store import Mirror
from notion_search_assets.model.errors import SearchError
from notion_search_assets.services.spark import remove_dead_scratch
from notion_search_assets.storage.files import remove_drafts
from notion_search_assets.storage.home import Home
from notion_search_assets.validate.cache import prune_cache
from notion_search_assets.workflows.live import cursor_name
from notion_search_assets.workflows.own_index.record import own_slices
from notion_search_assets.workflows.plan import building, last_plan, plan_of


def forget_build(home: Home, build_id: str) -> None:
    """Removes a build that does not serve, even if its cluster never answers again."""
    builds = Builds(home)

    def is_recorded() -> bool:
        return any(build.id == build_id for build in builds.all())

    with building(home):
        if not is_recorded():
            raise SearchError(f"There is no build {build_id!r}. `notion-search status` lists them.")
        give_up(home, build_id)
        remove_leftovers(home, written_off=build_id)
        if is_recorded():
            raise SearchError(f"Build {build_id} is still there. Fix the cause above, and try again.")


def remove_leftovers(home: Home, written_off: str | None = None) -> None:
    """Call with the build lock held."""
    Mirror(home).forget([cursor_name(build_id) for build_id in clean_up(home, written_off)])
    remove_unused_files(home)


def remove_unused_files(home: Home) -> None:
    """Call with the build lock held."""
    remove_dead_scratch(home)
    for folders in (".", "builds/*"):
        remove_drafts(home.shared, folders)
    plans = list(filter(None, (last_plan(home), *(plan_of(home, build) for build in Builds(home).all()))))
    Catalog(home, CachedWorkspace).keep_only(
        {key for plan in plans for key in plan.cache_keys(plan.workspaces).values()}
    )
    documents = Catalog(home, WorkspaceDocuments)
    keys = {key: key for plan in plans for key in plan.document_keys(plan.workspaces).values()}
    documents.keep_only(keys)
    slices = [part for made in documents.find(keys).values() for part in made.slices]
    prune_cache(home, [*slices, *own_slices(home)])
    Lake(home).remove_unused(lake for plan in plans for lake in (plan.lake, plan.kept))
