"""The registry of builds. Nothing is created in a cluster, or deleted from it, that is not named here."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Literal

import sqlalchemy as sa

from notion_search_assets.lexical.cluster import address_of
from notion_search_assets.lexical.definition import IndexDefinition, Part
from notion_search_assets.lexical.routing import Formula
from notion_search_assets.model.errors import SearchError
from notion_search_assets.services.distribution import Identity, builder_identity
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.manifests import Manifest
from notion_search_assets.storage.statements import upsert

State = Literal["building", "held", "serving", "retained", "abandoned"]
Phase = Literal["new", "staging", "swapped", "caught_up"]
"""Where live writes go: nowhere yet; to `tmp-*`; to `snap-*`; to `snap-*`, which has all of `tmp-*` too."""

_tables = sa.MetaData()
_builds = sa.Table(
    "builds",
    _tables,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("manifest", sa.LargeBinary, nullable=False),
)
_IN_ORDER = sa.select(_builds.c.manifest).order_by(_builds.c.number)


class BuildRemoved(SearchError):
    """The build was abandoned or cleaned up, and takes no more writes."""


class Build(Manifest):
    id: str
    number: int
    state: State = "building"
    phase: Phase = "new"
    definition: IndexDefinition
    cluster: str | None
    """A URL without credentials. None is the product's own node."""
    snapshots: str | None
    """The setting `engine.snapshots` that the build began with."""
    builder: Identity
    formula: Formula | None = None
    verdicts: dict[str, bool]
    created_at: float
    updated_at: float
    served_at: float | None = None
    revived: bool = False
    """Retained, and taking live writes again because a rollback to it has begun."""
    switching: bool = False
    """The read aliases may point here already, though the state does not say so yet."""

    def tmp_index(self, part: Part) -> str:
        return self._name("tmp", part)

    def snap_index(self, part: Part | str) -> str:
        return self._name("snap", part)

    def write_alias(self, part: Part) -> str:
        return self.definition.write_alias(self.id, part)

    def tmp_indices(self) -> list[str]:
        return [self.tmp_index(part) for part in self.definition.parts()]

    def snap_indices(self) -> list[str]:
        return [self.snap_index(part) for part in self.definition.parts()]

    def repository(self) -> str:
        return f"{self.definition.prefix}-{self.id}"

    def is_swapped(self) -> bool:
        """Whether `snap-*` may hold live writes, and so can no longer be replaced."""
        return self.phase in ("swapped", "caught_up")

    def is_live(self) -> bool:
        if self.state == "retained":
            return self.revived
        return self.state != "abandoned" and self.phase != "new"

    def _name(self, role: str, part: Part | str) -> str:
        return f"{self.definition.prefix}-{role}-{self.id}-{part}"


class Builds:
    """For the blocks, and for each alias of a user's own, at most one build is building, held and serving.

    `alias` chooses among whose builds the methods that find one by its state look.
    """

    def __init__(self, home: Home, alias: str | None = None) -> None:
        self._settings, self._alias = home.settings, alias
        self._database = home.database()
        self._database.declare("builds", _tables)

    def create(self, definition: IndexDefinition) -> Build:
        """Begins a build on the configured cluster. An unfinished one is abandoned."""
        now, builder = time.time(), builder_identity(self._settings)
        with self._changing() as builds:
            _demand_own_aliases(builds, definition)
            number = 1 + max((build.number for build in builds.values()), default=0)
            build = Build(
                # The random part keeps a new home from taking an old one's indices for its own.
                id=f"{number:04d}-{secrets.token_hex(3)}",
                number=number,
                definition=definition,
                cluster=address_of(self._settings.engine),
                snapshots=self._settings.engine.snapshots,
                builder=builder,
                verdicts={},
                created_at=now,
                updated_at=now,
            )
            builds[build.id] = build
            _supersede(builds, build, ("building",))
        return build

    def all(self) -> list[Build]:
        """Those of every alias, oldest first."""
        with self._database.read() as connection:
            return self._load(connection)

    def own(self) -> list[Build]:
        return [build for build in self.all() if build.definition.alias == self._alias]

    def get(self, build_id: str) -> Build:
        return _pick({build.id: build for build in self.all()}, build_id)

    def serving(self) -> Build | None:
        return self._newest("serving")

    def held(self) -> Build | None:
        return self._newest("held")

    def unfinished(self) -> Build | None:
        return self._newest("building")

    def retained(self) -> list[Build]:
        """The one that served last comes first."""
        builds = [build for build in self.own() if build.state == "retained"]
        return sorted(builds, key=lambda build: build.served_at or 0, reverse=True)

    def previous(self) -> Build | None:
        """The build that served before the serving one. So a second rollback undoes the first."""
        return next(iter(self.retained()), None)

    def live(self) -> list[Build]:
        """Those that take live writes, the serving one first."""
        return sorted(filter(Build.is_live, self.own()), key=lambda build: build.state != "serving")

    def set_state(self, build_id: str, state: Literal["building", "held", "abandoned"]) -> Build:
        """Only `serve` makes a build serving or retained."""
        with self._changing() as builds:
            build = _pick(builds, build_id)
            allowed = ("retained", "abandoned") if state == "abandoned" else ()
            if build.switching or build.state not in ("building", "held", *allowed):
                raise SearchError(f"Build {build_id} is {build.state}, so it cannot become {state}.")
            build = _change(builds, build, state=state)
            if state == "held":
                _supersede(builds, build, ("held",))
            return build

    def revive(self, build_id: str) -> Build:
        """Has a retained build take live writes again, until it serves or `abandon_after_hours` pass."""
        with self._changing() as builds:
            build = _pick(builds, build_id)
            if build.state != "retained":
                raise SearchError(f"Build {build_id} is {build.state}. Only a retained one can serve again.")
            return _change(builds, build, revived=True)

    def record_verdict(self, build_id: str, check: str, passed: bool) -> Build:
        with self._changing() as builds:
            build = _pick(builds, build_id)
            return _change(builds, build, verdicts=build.verdicts | {check: passed})

    def update(self, build_id: str, **changes: Any) -> Build:
        """Records progress, which also puts off the build's abandonment."""
        with self._changing() as builds:
            build = _pick(builds, build_id)
            if build.state == "abandoned":
                raise BuildRemoved(
                    f"Build {build_id} was abandoned: a newer one began, or it was idle for longer than "
                    "lexical.abandon_after_hours. Run `notion-search build`."
                )
            return _change(builds, build, **changes)

    def record_serving(self, build_id: str) -> Build:
        """Call once the read aliases point at the build."""
        with self._changing() as builds:
            for other in _rivals(builds, builds[build_id]):
                if other.state == "serving" or other.revived:
                    _change(builds, other, state="retained", revived=False)
            # Later than every other, even if the clock was set back.
            served_at = max(time.time(), *((other.served_at or 0) + 1e-3 for other in builds.values()))
            build = _change(builds, builds[build_id], state="serving", switching=False, served_at=served_at)
            _supersede(builds, build, ("building", "held"))
            return build

    def record_retired(self, build_id: str) -> Build:
        """Call once the read aliases point at an index that is no build's."""
        with self._changing() as builds:
            return _change(builds, _pick(builds, build_id), state="retained")

    def forget(self, build_id: str) -> None:
        number = self.get(build_id).number
        with self._database.write() as connection:
            connection.execute(_builds.delete().filter_by(number=number))

    def _newest(self, state: State) -> Build | None:
        return next((build for build in reversed(self.own()) if build.state == state), None)

    def _load(self, connection: sa.Connection) -> list[Build]:
        return [self._aged(_parsed(manifest)) for manifest in connection.scalars(_IN_ORDER)]

    def _aged(self, build: Build) -> Build:
        """Idleness is judged at each read, so that dual writes end though no command ever cleans up."""
        idle_hours = (time.time() - build.updated_at) / 3600
        if build.switching or idle_hours < self._settings.lexical.abandon_after_hours:
            return build
        unserved = build.state in ("building", "held")
        return build.model_copy(update={"state": "abandoned"} if unserved else {"revived": False})

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Build]]:
        with self._database.write() as connection:
            builds = {build.id: build for build in self._load(connection)}
            yield builds
            rows = [{"number": build.number, "manifest": build.to_json()} for build in builds.values()]
            upsert(connection, _builds, rows)


@lru_cache(maxsize=64)
def _parsed(manifest: bytes) -> Build:
    """Every query and every live write reads the registry, which seldom changes."""
    return Build.from_json(manifest, "The registry of builds")


def _pick(builds: dict[str, Build], build_id: str) -> Build:
    if build_id not in builds:
        raise BuildRemoved(f"There is no build {build_id}; it may have been cleaned up. Start a new build.")
    return builds[build_id]


def _change(builds: dict[str, Build], build: Build, **changes: Any) -> Build:
    builds[build.id] = build.model_copy(update=changes | {"updated_at": time.time()})
    return builds[build.id]


def _rivals(builds: dict[str, Build], build: Build) -> list[Build]:
    return [other for other in builds.values() if other.definition.alias == build.definition.alias]


def _demand_own_aliases(builds: dict[str, Build], definition: IndexDefinition) -> None:
    for other in builds.values():
        if other.definition.alias == definition.alias or other.state == "abandoned":
            continue
        for alias in sorted(other.definition.read_aliases() & definition.read_aliases()):
            owner = f"the documents of {other.definition.alias}" if other.definition.alias else "the blocks"
            raise SearchError(
                f"The alias {alias} belongs to build {other.id}, of {owner}. "
                "Choose another alias, or another lexical.prefix for the blocks."
            )


def _supersede(builds: dict[str, Build], newer: Build, states: tuple[State, ...]) -> None:
    for build in _rivals(builds, newer):
        if build.number < newer.number and build.state in states and not build.switching:
            _change(builds, build, state="abandoned")


def chosen_alias(home: Home, alias: str | None) -> str | None:
    """Whose builds a command means: the named alias's, the only alias's, or else (None) the blocks'."""
    built = {build.definition.alias for build in Builds(home).all() if build.state != "abandoned"}
    return alias or (built.pop() if len(built) == 1 else None)
