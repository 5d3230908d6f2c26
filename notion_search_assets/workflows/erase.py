"""Erasing a workspace from all that the product keeps."""

from notion_search_assets.engine.client import EngineUnreachable
from notion_search_assets.lake.artifacts import Catalog
from notion_search_assets.lake.document_job import WorkspaceDocuments
from notion_search_assets.lake.importers.origins import Origins
from notion_search_assets.lake.importers.quarantine import erase_quarantined
from notion_search_assets.lake.metadata_cache import CachedWorkspace
from notion_search_assets.lake.owners import open_owners
from notion_search_assets.lake.store import Lake
from notion_search_assets.lexical.builds import Build, Builds
from notion_search_assets.lexical.erasure import delete_routing, discard_snapshot_of
from notion_search_assets.mirror.store import Mirror
from notion_search_assets.model.errors import SearchError
from notion_search_assets.model.ids import safe_name
from notion_search_assets.storage.erased import Erased
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.members import Members
from notion_search_assets.storage.scratch import clear_scratch
from notion_search_assets.workflows.failures import independently
from notion_search_assets.workflows.live import turn_to_write
from notion_search_assets.workflows.plan import building
from notion_search_assets.workflows.record import read_record, update_record
from notion_search_assets.workflows.retention import remove_leftovers
from notion_search_assets.workflows.vectors import erase_vectors


def erase(home: Home, workspace: str) -> int:
    """Returns how many documents left the indices. After a failure, the same call finishes the work."""
    mirror, members, erased = Mirror(home), Members(home), Erased(home)
    with building(home):
        in_lake = workspace in mirror.lake.manifest().by_workspace
        if not (in_lake or workspace in erased or members.has_workspace(workspace)):
            raise SearchError(f"There is no workspace {workspace!r}. Nothing was erased.")
        erased.add(workspace)
        mirror.erase(workspace)
        members.erase(workspace)
        builds, routing, documents = Builds(home), safe_name(workspace), 0
        if unfinished := builds.unfinished():
            builds.set_state(unfinished.id, "abandoned")
        # A cluster or a store that is down keeps nothing else from being erased.
        with independently() as attempt:
            for build in builds.own():
                with attempt():
                    discard_snapshot_of(home, build, routing)
                    if build.state != "abandoned":
                        _clear_examples(home, build)
                        documents += _erase_documents(home, build, routing)
            for step in (erase_vectors, _erase_records, _erase_artifacts):
                with attempt():
                    step(home, workspace)
            home.clear_deleted()
        for build in builds.own():
            if build.state == "abandoned":
                raise SearchError(
                    f"Only the indices of build {build.id} still hold the workspace. Run the command again "
                    f"once their cluster answers. {_way_out(build)}"
                )
    return documents


def lift_erasure(home: Home, workspace: str) -> None:
    """Lets the id take records again. An erasure that was interrupted is finished first."""
    if workspace not in Erased(home):
        raise SearchError(f"The workspace {workspace!r} is not erased.")
    erase(home, workspace)
    Erased(home).lift(workspace)


def _erase_documents(home: Home, build: Build, routing: str) -> int:
    try:
        with turn_to_write(home, build):
            return delete_routing(home, build, routing)
    except EngineUnreachable as error:
        if build.state == "serving":
            raise
        raise SearchError(f"{error} {_way_out(build)}") from error


def _way_out(build: Build) -> str:
    return f"If that cluster is gone for good, run `notion-search forget {build.id}`, then erase again."


def _clear_examples(home: Home, build: Build) -> None:
    """A report quotes pages, and does not say whose."""
    checks = tuple(check.model_copy(update={"rows": ()}) for check in read_record(home, build.id).checks)
    update_record(home, build.id, quarantined=(), checks=checks)


def _erase_records(home: Home, workspace: str) -> None:
    lake = Lake(home)
    lake.erase(workspace)
    erase_quarantined(home)
    Origins(home, bool).forget(workspace)
    with open_owners(home, lake) as owners:
        owners.erase(workspace)


def _erase_artifacts(home: Home, workspace: str) -> None:
    """No plan lists the workspace any more, so its artifacts are leftovers."""
    remove_leftovers(home)
    Catalog(home, CachedWorkspace).blank_unused()
    Catalog(home, WorkspaceDocuments).blank_unused()
    clear_scratch(home)
