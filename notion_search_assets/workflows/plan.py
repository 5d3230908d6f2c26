"""The plan of a build: the lake's files, pinned, and the key of each workspace's artifacts."""

from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import ClassVar, NamedTuple

import orjson
import xxhash

from notion_search_assets.lake.artifacts import Catalog
from notion_search_assets.lake.document_job import WorkspaceDocuments
from notion_search_assets.lake.extensions import extension_code_digest, product_code_digest
from notion_search_assets.lake.manifest import LakeManifest
from notion_search_assets.lake.metadata_cache import CachedWorkspace
from notion_search_assets.lake.store import Lake
from notion_search_assets.lexical.builds import Build, Builds
from notion_search_assets.mirror.remake import remake_mirror
from notion_search_assets.mirror.store import Mirror
from notion_search_assets.model.errors import SearchError
from notion_search_assets.storage.erased import Erased
from notion_search_assets.storage.files import Location
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.manifests import Manifest

_FILE = "plan.json"


class Code(NamedTuple):
    """Digests of the code that makes documents."""

    product: str
    extensions: str


class BuildPlan(Manifest):
    """`selected` workspaces get their vectors. Those in `kept` stay as the serving build has them."""

    FORMAT: ClassVar[int] = LakeManifest.FORMAT

    lake: LakeManifest
    kept: LakeManifest = LakeManifest()
    selected: frozenset[str]
    code: Code
    mirror: str
    revisions: dict[str, int]
    """The mirror's identity, and its revisions before any build of this plan took live writes."""

    @cached_property
    def workspaces(self) -> list[str]:
        return list(self.lake.by_workspace)

    def lake_of(self, workspace: str) -> LakeManifest:
        return self.kept if workspace in self.kept.by_workspace else self.lake

    def fingerprint(self, workspace: str) -> str:
        return self.lake_of(workspace).fingerprint(workspace)

    def cache_keys(self, workspaces: Iterable[str]) -> dict[str, str]:
        return {name: _key(name, self.fingerprint(name), self.code.product) for name in workspaces}

    def document_keys(self, workspaces: Iterable[str]) -> dict[str, str]:
        return {name: _key(key, self.code.extensions) for name, key in self.cache_keys(workspaces).items()}

    def makes_same_documents(self, other: BuildPlan) -> bool:
        return self.document_keys(self.workspaces) == other.document_keys(other.workspaces)


def plan_of_lake(home: Home) -> BuildPlan:
    """The whole lake as it is now, under today's code."""
    mirror = Mirror(home)
    lake = mirror.lake.manifest()
    return BuildPlan(
        lake=lake,
        selected=frozenset(lake.by_workspace),
        code=_code(home),
        mirror=mirror.identity(),
        revisions=mirror.revisions(),
    )


def pin_lake(home: Home, selected: Collection[str] | None = None) -> BuildPlan:
    """Makes the plan that the following steps read. `selected` narrows what they compute again."""
    plan = plan_of_lake(home)
    require_workspaces(plan.workspaces, selected or ())
    Lake(home).require_intact(plan.lake.files)
    remake_mirror(home, plan.lake)
    if selected is not None and (others := set(plan.workspaces).difference(selected)):
        plan = plan.model_copy(
            update={"kept": _as_served(home, plan, others), "selected": frozenset(selected)}
        )
    plan.save(home.shared / _FILE)
    return plan


def require_workspaces(known: Collection[str], wanted: Iterable[str]) -> None:
    if not known:
        raise SearchError("The lake is empty. Load pages with `notion-search ingest PATH` first.")
    if unknown := sorted(set(wanted).difference(known)):
        examples = ", ".join(map(repr, sorted(known)[:10]))
        raise SearchError(f"The lake has no workspace {unknown[0]!r}. It has {len(known):,}: {examples}.")


def last_plan(home: Home) -> BuildPlan | None:
    return _load(home, home.shared / _FILE)


def current_plan(home: Home) -> BuildPlan:
    plan = last_plan(home)
    if plan is None:
        raise SearchError("There is no build_plan yet. Materialize it first, or run `notion-search build`.")
    if plan.code != _code(home):
        raise SearchError("The code or its extensions changed after build_plan. Materialize it again.")
    return plan


def plan_path(home: Home, build: Build) -> Location:
    return home.build_folder(build.id) / _FILE


def plan_of(home: Home, build: Build) -> BuildPlan | None:
    """None for a build that was not made from the lake."""
    return _load(home, plan_path(home, build))


def _load(home: Home, path: Location) -> BuildPlan | None:
    """Without the workspaces that have been erased since."""
    plan, erased = BuildPlan.load(path), Erased(home).all()
    if plan is None or not erased:
        return plan
    narrowed = {"lake": plan.lake.without(erased), "kept": plan.kept.without(erased)}
    return plan.model_copy(update={**narrowed, "selected": plan.selected - erased})


def _as_served(home: Home, plan: BuildPlan, workspaces: set[str]) -> LakeManifest:
    """The serving build's pin of those workspaces whose artifacts today's code can use."""
    serving = Builds(home).serving()
    served = plan_of(home, serving) if serving else None
    if served is None or served.code != plan.code:
        return LakeManifest()
    usable = set(Catalog(home, CachedWorkspace).find(served.cache_keys(workspaces)))
    usable &= Catalog(home, WorkspaceDocuments).find(served.document_keys(workspaces)).keys()
    older = usable & served.kept.by_workspace.keys()
    return LakeManifest(files=(*served.kept.only(older).files, *served.lake.only(usable - older).files))


def _code(home: Home) -> Code:
    return Code(product_code_digest(), extension_code_digest(home.settings))


def _key(*parts: str) -> str:
    return xxhash.xxh3_128_hexdigest(orjson.dumps(parts))


def building(home: Home) -> AbstractContextManager[None]:
    """The build lock. Builds, rollbacks and clean-ups take turns; live edits never wait for it."""
    return home.lock("build", "another build to finish")
