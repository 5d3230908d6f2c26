"""Removing what no build needs any more. Every name comes from the registry, and none from a pattern."""

import logging

from notion_search_assets.engine.client import EngineUnreachable
from notion_search_assets.lexical.builds import Build, Builds
from notion_search_assets.lexical.cluster import delete_indices, engine_at, explained
from notion_search_assets.lexical.outputs import Outputs
from notion_search_assets.lexical.partition import ShardPlan, split_folder
from notion_search_assets.lexical.restore import unregister
from notion_search_assets.lexical.serving import SERVING_LOCK, settle_switch
from notion_search_assets.lexical.steps import STEPS_LOCK
from notion_search_assets.lexical.template import template_key
from notion_search_assets.model.errors import SearchError
from notion_search_assets.storage.files import remove_tree
from notion_search_assets.storage.home import Home

log = logging.getLogger(__name__)


def clean_up(home: Home, written_off: str | None = None) -> list[str]:
    """Returns the ids of the builds removed.

    One whose cluster does not answer is left for the next time, unless its id is `written_off`.
    """
    builds = Builds(home)
    with home.lock(STEPS_LOCK, "a step of a build"):
        with home.lock(SERVING_LOCK):
            settle_switch(home)
            for alias in {build.definition.alias for build in builds.all()}:
                for build in Builds(home, alias).retained()[home.settings.lexical.retain_builds :]:
                    if not build.revived:
                        builds.set_state(build.id, "abandoned")
        recorded, removed = builds.all(), []
        for build in recorded:
            try:
                if build.state == "abandoned":
                    # Stored, since idleness alone is judged anew by each reader's settings.
                    builds.set_state(build.id, "abandoned")
                    _remove(home, build, is_written_off=build.id == written_off)
                    removed.append(build.id)
                elif build.phase == "caught_up":
                    with explained(engine_at(home, build.cluster), "delete the staging indices") as engine:
                        delete_indices(engine, build.tmp_indices())
            except SearchError as error:
                log.warning("Build %s was not cleaned up. %s", build.id, error)
        _sweep_outputs(home, recorded)
        for build_id in removed:
            builds.forget(build_id)
    return removed


def give_up(home: Home, build_id: str) -> None:
    """Abandons a build that does not serve, even one whose cluster vanished while the aliases moved to it."""
    builds = Builds(home)
    with home.lock(SERVING_LOCK):
        try:
            settle_switch(home)
        except EngineUnreachable:
            if not builds.get(build_id).switching:
                raise
            builds.update(build_id, switching=False)
        builds.set_state(build_id, "abandoned")


def _remove(home: Home, build: Build, is_written_off: bool) -> None:
    remove_tree(home.artifacts / split_folder(build))
    try:
        with explained(engine_at(home, build.cluster), "delete its indices") as engine:
            delete_indices(engine, build.tmp_indices() + build.snap_indices())
            unregister(engine, build)
    except EngineUnreachable as error:
        if not is_written_off:
            raise
        log.warning("The indices of build %s stay wherever they are. %s", build.id, error)
    remove_tree(Outputs(home, build).repository)
    remove_tree(home.build_folder(build.id))


def _sweep_outputs(home: Home, recorded: list[Build]) -> None:
    wanted = set()
    for build in recorded:
        if build.state == "abandoned":
            continue
        plan = ShardPlan.find(home, build)
        if plan is None and build.state == "building":
            return  # It has yet to say which outputs it carries over.
        wanted |= {template_key(build), *(plan.keys().values() if plan else ())}
    for outputs in {each.root: each for each in (Outputs(home, build) for build in recorded)}.values():
        outputs.keep_only(wanted)
