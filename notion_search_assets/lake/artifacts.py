"""The catalog of per-workspace artifacts, each kept under a key that names all it was made from."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import batched
from typing import ClassVar

import sqlalchemy as sa

from notion_search_assets.storage.files import listing, remove_files
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.manifests import Manifest
from notion_search_assets.storage.slices import Slice, blank_all_but
from notion_search_assets.storage.statements import upsert

_tables = sa.MetaData()
_artifacts = sa.Table(
    "artifacts",
    _tables,
    sa.Column("stage", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("manifest", sa.LargeBinary, nullable=False),
)


class Artifact(Manifest):
    STAGE: ClassVar[str]
    """The asset that makes it, and the folder that holds its files."""

    @abstractmethod
    def parts(self) -> Sequence[Slice]: ...


class Catalog[A: Artifact]:
    def __init__(self, home: Home, kind: type[A]) -> None:
        self._root, self._kind = home.artifacts, kind
        self._database = home.database()
        self._database.declare("artifacts", _tables)

    def find(self, keys: Mapping[str, str]) -> dict[str, A]:
        """By workspace, those of the workspaces' artifacts that exist with all their files."""
        found = self._load(keys.values())
        lost = _paths(found.values()) - self._stored_paths()
        return {
            workspace: found[key]
            for workspace, key in keys.items()
            if key in found and lost.isdisjoint(part.path for part in found[key].parts())
        }

    def add(self, artifacts: Mapping[str, A]) -> None:
        """`artifacts` is by key."""
        stage = self._kind.STAGE
        rows = [{"stage": stage, "key": key, "manifest": made.to_json()} for key, made in artifacts.items()]
        with self._database.write() as connection:
            upsert(connection, _artifacts, rows)

    def keep_only(self, keys: Collection[str]) -> None:
        """Call with the build lock held: the files of a running job are in no manifest yet."""
        in_stage = _artifacts.c.stage == self._kind.STAGE
        with self._database.write() as connection:
            stored = connection.scalars(sa.select(_artifacts.c.key).where(in_stage)).all()
            for unwanted in batched(set(stored).difference(keys), 500):
                connection.execute(_artifacts.delete().where(in_stage, _artifacts.c.key.in_(unwanted)))
        remove_files(self._root / path for path in self._stored_paths() - _paths(self._load(keys).values()))

    def blank_unused(self) -> None:
        """Clears what dropped artifacts left in the files of others. Call with the build lock held."""
        with self._database.read() as connection:
            keys = connection.scalars(sa.select(_artifacts.c.key).filter_by(stage=self._kind.STAGE)).all()
        parts = [part for artifact in self._load(keys).values() for part in artifact.parts()]
        blank_all_but(self._root, parts)

    def _stored_paths(self) -> set[str]:
        stage = self._kind.STAGE
        return {f"{stage}/{name}" for name in listing(self._root / stage)}

    def _load(self, keys: Iterable[str]) -> dict[str, A]:
        query = sa.select(_artifacts.c.key, _artifacts.c.manifest).filter_by(stage=self._kind.STAGE)
        with self._database.read() as connection:
            return {
                key: self._kind.from_json(manifest, f"The {self._kind.STAGE} artifact {key}")
                for batch in batched(keys, 500)
                for key, manifest in connection.execute(query.where(_artifacts.c.key.in_(batch)))
            }


def _paths(artifacts: Iterable[Artifact]) -> set[str]:
    return {part.path for artifact in artifacts for part in artifact.parts()}
