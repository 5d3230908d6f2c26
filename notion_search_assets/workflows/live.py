"""Draining the mirror's log into keyword builds. Each has its own cursor in each workspace."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import cache
from itertools import batched, chain

from notion_search_assets.lake.extensions import load_extension
from notion_search_assets.lexical.builds import Build, BuildRemoved, Builds
from notion_search_assets.lexical.writer import IndexWriter
from notion_search_assets.mirror.store import Mirror
from notion_search_assets.mirror.view import View
from notion_search_assets.model.envelope import Document
from notion_search_assets.model.errors import SearchError
from notion_search_assets.model.extensions import DocumentKind, Extension
from notion_search_assets.model.fan_out import Affected, affected_by, writes_for
from notion_search_assets.storage.erased import WorkspaceErased
from notion_search_assets.storage.files import stat_of
from notion_search_assets.storage.home import Home
from notion_search_assets.workflows.failures import independently
from notion_search_assets.workflows.plan import BuildPlan, plan_of, plan_path

log = logging.getLogger(__name__)

_WORKSPACES_AT_ONCE = 200


def cursor_name(build_id: str) -> str:
    return f"lexical-{build_id}"


def extension_sources(build: Build) -> dict[str, str]:
    """By name, the `module:name` of each extension that a build was made with."""
    return dict(build.definition.mappings["_meta"]["extensions"])


def extensions_of(home: Home, build: Build) -> list[Extension]:
    """A build's own extensions, which may not be today's, or those that this process started with."""
    extensions = []
    for name, source in extension_sources(build).items():
        try:
            extensions.append(load_extension(source))
        except SearchError:
            if source in home.settings.lexical.extensions:
                raise
            # A kind whose code is gone loses its documents as they change, or they would keep old readers.
            extensions.append(DocumentKind(name, lambda page, block: None))
    return extensions


def live_builds(home: Home) -> list[Build]:
    return [build for build in Builds(home).live() if stat_of(plan_path(home, build))]


def drain_builds(home: Home, mirror: Mirror, builds: Iterable[Build]) -> int:
    """Brings builds up to the mirror, and returns the number of writes."""
    written = 0
    with independently() as attempt:
        for build in builds:
            with attempt(), suppress(BuildRemoved):
                written += drain_build(home, mirror, build)
    return written


def turn_to_write(home: Home, build: Build) -> AbstractContextManager[None]:
    """Two drains at once would only make the same writes, and an erasure must come after any on its way."""
    return home.lock(f"keyword-writes-{build.id}", f"other writes to build {build.id}")


def drain_build(home: Home, mirror: Mirror, build: Build) -> int:
    with turn_to_write(home, build):
        return _drain(home, mirror, build)


def _drain(home: Home, mirror: Mirror, build: Build) -> int:
    target, written = cursor_name(build.id), 0
    behind = mirror.behind(target)
    if not behind:
        return 0
    writer, extensions = IndexWriter(home, build), extensions_of(home, build)
    joining = set(behind).difference(mirror.followed_by(target))
    plan = plan_of(home, build) if joining else None
    same_mirror = plan is not None and plan.mirror == mirror.identity()
    lake = cache(mirror.lake.manifest)
    read_at: dict[str, int] = {}

    def writes(workspace: str) -> Iterator[Document]:
        with attempt(), suppress(WorkspaceErased):
            # A gap is worked out on the premise that the mirror has all that the build's lake had.
            if workspace in joining:
                mirror.absorb(workspace, lake())
            with mirror.view(workspace) as view:
                cursor = view.cursor(target)
                affected = (
                    _gap(mirror, view, plan, same_mirror) if cursor is None else view.changes_since(cursor)
                )
                yield from writes_for(view, affected, view.revision, extensions)
            read_at[workspace] = view.revision

    with independently() as attempt:
        for workspaces in batched(behind, _WORKSPACES_AT_ONCE):
            written += writer.write(chain.from_iterable(map(writes, workspaces)), refresh=True)
            for workspace in read_at.keys() & workspaces:
                mirror.advance(target, workspace, read_at[workspace])
    return written


def absorb_lake(mirror: Mirror, workspaces: Iterable[str]) -> None:
    lake = cache(mirror.lake.manifest)
    for workspace in workspaces:
        mirror.absorb(workspace, lake())


def _gap(mirror: Mirror, view: View, plan: BuildPlan | None, same_mirror: bool) -> Iterator[Affected]:
    """All that depends on a record where the mirror and a build's lake differ."""
    if plan is None:
        raise BuildRemoved("The build was cleaned up while it took live writes.")
    workspace, pinned = view.workspace, plan.lake_of(view.workspace)
    if same_mirror and pinned.fingerprint(workspace) == view.base_fingerprint:
        return view.changes_since(0)
    if same_mirror and all(map(mirror.lake.is_intact, pinned.by_workspace.get(workspace, ()))):
        # An interrupted attempt may have written a change that has since been undone, and so differs no more.
        recent = view.changes_since(plan.revisions.get(workspace, 0))
        return chain(affected_by(view, view.differences(mirror.lake.records(pinned, workspace))), recent)
    log.info("What the index holds of %r is no longer known, so all of it is written", workspace)
    return (Affected(page_id, whole_page=True, refiled=True) for page_id in view.page_ids())
