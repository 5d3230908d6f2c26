"""What the builders made, kept beside the repositories under a digest of all that it was made from."""

import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
import xxhash

from notion_search_assets.lexical.builds import Build
from notion_search_assets.services.account import hand_over
from notion_search_assets.services.opensearch import snapshot_root
from notion_search_assets.storage.files import Location, copy_files, listing, remove_tree
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.manifests import Manifest

_RECEIPT = "receipt.json"


class Receipt(Manifest):
    files: dict[str, int]
    """The size of each file, by its path within the output."""

    def files_in(self, folder: str) -> list[str]:
        return [name.removeprefix(f"{folder}/") for name in self.files if name.startswith(f"{folder}/")]


def output_key(build: Build, *inputs: Any) -> str:
    definition = build.definition
    parts = (
        Receipt.FORMAT,
        tuple(build.builder),
        definition.mappings,
        definition.builder_settings(),
        inputs,
    )
    return xxhash.xxh3_128_hexdigest(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS))


def file_sizes(folder: Location) -> dict[str, int]:
    return {name: stat.size for name, stat in listing(folder).items()}


class Outputs:
    """The product's folder among the snapshots, as it was configured when `build` began."""

    def __init__(self, home: Home, build: Build) -> None:
        engine = home.settings.engine.model_copy(update={"snapshots": build.snapshots})
        shared = snapshot_root(Home(home.settings.model_copy(update={"engine": engine})))
        self.root = shared / f"{build.definition.prefix}-builds"
        self.repository = self.root / build.id
        self._outputs = self.root / "outputs"
        self._attempts = self.root / "attempts" if isinstance(self.root, Path) else home.scratch / "attempts"

    def folder(self, key: str) -> Location:
        return self._outputs / key

    def receipt[R: Receipt](self, key: str, kind: type[R]) -> R | None:
        """That of a finished output whose files are all there."""
        folder = self.folder(key)
        receipt = kind.load(folder / _RECEIPT)
        return receipt if receipt and receipt.files.items() <= file_sizes(folder).items() else None

    @contextmanager
    def attempt(self) -> Iterator[Path]:
        """A local folder of its own for one try. What is not published from it goes."""
        for folder in (self.root, self._outputs, self._attempts):
            if isinstance(folder, Path) and not folder.is_dir():
                folder.mkdir(parents=True, exist_ok=True)
                hand_over(folder)
        attempt = self._attempts / uuid.uuid4().hex
        attempt.mkdir()
        try:
            yield attempt
        finally:
            shutil.rmtree(attempt, ignore_errors=True)

    def publish(self, attempt: Path, key: str, receipt: Receipt) -> None:
        """Of two attempts at one key, either may stand."""
        folder = self.folder(key)
        if not isinstance(folder, Path):
            # A shard's files have random names, so two attempts do not mix. The receipt commits one.
            copy_files({folder / name: attempt / name for name in receipt.files})
            receipt.save(folder / _RECEIPT)
            return
        receipt.save(attempt / _RECEIPT)
        try:
            attempt.rename(folder)
        except OSError:
            if self.receipt(key, type(receipt)) is None:
                raise

    def discard(self, key: str) -> None:
        remove_tree(self.folder(key))

    def keep_only(self, keys: Collection[str]) -> None:
        """Call while no step runs."""
        remove_tree(self._attempts)
        for key in {name.partition("/")[0] for name in listing(self._outputs)}.difference(keys):
            self.discard(key)
