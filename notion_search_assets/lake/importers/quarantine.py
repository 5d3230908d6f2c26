"""Rejected input: a file that lists it, and a count that lasts until the input is corrected."""

import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import orjson

from notion_search_assets.lake.importers.sources import Source
from notion_search_assets.model.errors import SearchError
from notion_search_assets.model.records import Rejection
from notion_search_assets.storage.files import (
    Location,
    NewFile,
    remove_drafts,
    remove_files,
    remove_tree,
    stat_of,
)
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.manifests import Frozen, Manifest

_EXAMPLES = 5
_LOCK = "quarantine"


class Quarantined(Frozen):
    """The last ingest of one input that had rejections. `file`, in the quarantine folder, lists them all."""

    source: str
    workspaces: tuple[str, ...]
    accepted: int
    rejected: int
    examples: tuple[Rejection, ...]
    file: str


class _Ledger(Manifest):
    inputs: tuple[Quarantined, ...] = ()


def quarantine_folder(home: Home) -> Location:
    return home.shared / "quarantine"


def outstanding(home: Home) -> list[Quarantined]:
    """The inputs that have been neither corrected nor dismissed, which deleting their file does."""
    folder = quarantine_folder(home)
    ledger = _Ledger.load(folder / "ledger.json") or _Ledger()
    return [entry for entry in ledger.inputs if stat_of(folder / entry.file)]


def erase_quarantined(home: Home) -> None:
    """All of it, since a line that cannot be read does not say whose it is."""
    with home.lock(_LOCK, "an ingest to finish"):
        remove_tree(quarantine_folder(home))


@contextmanager
def open_quarantine(home: Home) -> Iterator[Quarantine]:
    with home.lock(_LOCK, "another ingest to finish"), closing(Quarantine(home)) as quarantine:
        remove_drafts(quarantine_folder(home))
        yield quarantine


class Quarantine:
    """The rejections of one ingest. Unless it is committed, `close` leaves no trace of them."""

    def __init__(self, home: Home) -> None:
        self._home, self._folder = home, quarantine_folder(home)
        self.path = self._folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}.jsonl"
        self._file: NewFile | None = None
        self.counts: Counter[str] = Counter()
        self.examples: defaultdict[str, list[Rejection]] = defaultdict(list)

    def add(self, source: Source, rejection: Rejection) -> None:
        if self._file is None:
            self._file = NewFile(self.path)
        self.counts[source.path] += 1
        if self.counts[source.path] <= _EXAMPLES:
            self.examples[source.path].append(rejection)
        fields = dict(zip(("file", "line", "cause", "excerpt"), rejection, strict=True))
        self._file.write(orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE))

    def nothing_imported(self, source: Source) -> SearchError:
        causes = "".join(
            f"\n  {origin}{f', line {line}' if line else ''}: {cause}"
            for origin, line, cause, _ in self.examples[source.path]
        )
        causes = causes or f" {source.path} is empty."
        return SearchError(f"Nothing in {source.path} could be imported. The lake is unchanged.{causes}")

    def commit(self, sources: Sequence[Source]) -> None:
        if self._file:
            self._file.finish()
            self._file = None
        new = [self._entry(source) for source in sources if self.counts[source.path]]
        before = outstanding(self._home)
        kept = [entry for entry in before if not any(_supersedes(source, entry) for source in sources)]
        if before or new:
            _Ledger(inputs=(*kept, *new)).save(self._folder / "ledger.json")
        spent = {entry.file for entry in before} - {entry.file for entry in kept}
        remove_files(self._folder / file for file in spent)

    def close(self) -> None:
        if self._file:
            self._file.discard()

    def _entry(self, source: Source) -> Quarantined:
        return Quarantined(
            source=source.path,
            workspaces=tuple(sorted(source.workspaces)),
            accepted=source.accepted,
            rejected=self.counts[source.path],
            examples=tuple(self.examples[source.path]),
            file=self.path.name,
        )


def _supersedes(source: Source, earlier: Quarantined) -> bool:
    """A corrected copy, like a newer export, may have another name. It holds no less than the faulty one."""
    covers = source.workspaces.issuperset(earlier.workspaces) and source.accepted >= earlier.accepted
    return covers or source.path == earlier.source
