"""What the lake holds at one moment. A build pins one of these."""

from collections import defaultdict
from collections.abc import Collection, Set
from functools import cached_property
from typing import Literal

from notion_search_assets.model.records import Record, Rejection
from notion_search_assets.storage.manifests import Frozen, Manifest
from notion_search_assets.storage.slices import add_digests, digest_text, line_digest


class Holding(Frozen):
    """One workspace's records in one file. `ranges` are (offset, length) runs of Avro blocks, where known."""

    records: int
    digest: str
    highest_seq: int
    ranges: tuple[tuple[int, int], ...] = ()


class Tally:
    """Adds records up to a `Holding`."""

    def __init__(self) -> None:
        self.ranges: list[tuple[int, int]] = []
        self._records = self._digest = self._highest_seq = 0

    def add(self, record: Record) -> None:
        self._records += 1
        self._digest += line_digest(f"{record.table}\0{record.id}\0{record.seq}\0{record.value}".encode())
        if type(record.seq) is int and record.seq > self._highest_seq:
            self._highest_seq = record.seq

    def holding(self) -> Holding:
        return Holding(
            records=self._records,
            digest=digest_text(self._digest),
            highest_seq=self._highest_seq,
            ranges=tuple(self.ranges),
        )


class LakeFile(Frozen):
    """`path` is relative to the product's lake, or absolute or a URL in a user's own.

    There, `stamp` changes when the file does, and `ownerless` counts rows that name no workspace.
    In a file of their tables, those are the rows that the function with the digest `code` could not use.
    A `partial` file also holds workspaces that it does not list.
    `rejections` are the first few, and `lost_deletes` counts the deleted rows among them all.
    """

    path: str
    format: Literal["avro", "parquet"] = "avro"
    size: int
    stamp: str = ""
    header_length: int = 0
    ownerless: int = 0
    code: str = ""
    rejections: tuple[Rejection, ...] = ()
    lost_deletes: int = 0
    partial: bool = False
    workspaces: dict[str, Holding]

    @property
    def identity(self) -> str:
        return self.path + self.stamp + self.code


class LakeManifest(Manifest):
    files: tuple[LakeFile, ...] = ()

    @cached_property
    def by_workspace(self) -> dict[str, list[LakeFile]]:
        files = defaultdict(list)
        for file in self.files:
            for workspace in file.workspaces:
                files[workspace].append(file)
        return dict(sorted(files.items()))

    def holdings(self, workspace: str) -> list[Holding]:
        return [file.workspaces[workspace] for file in self.by_workspace.get(workspace, ())]

    def fingerprint(self, workspace: str) -> str:
        """Changes when the workspace's records do, and not when they only move between files."""
        return add_digests(holding.digest for holding in self.holdings(workspace))

    def record_count(self, workspace: str) -> int:
        return sum(holding.records for holding in self.holdings(workspace))

    def highest_seq(self, workspace: str) -> int:
        return max((holding.highest_seq for holding in self.holdings(workspace)), default=0)

    def only(self, workspaces: Collection[str]) -> LakeManifest:
        narrowed = self.without(self.by_workspace.keys() - workspaces)
        return LakeManifest(files=tuple(file for file in narrowed.files if file.workspaces))

    def without(self, workspaces: Set[str]) -> LakeManifest:
        if not workspaces or workspaces.isdisjoint(self.by_workspace):
            return self

        def narrowed(file: LakeFile) -> LakeFile:
            kept = {name: holding for name, holding in file.workspaces.items() if name not in workspaces}
            partial = file.partial or len(kept) < len(file.workspaces)
            return file.model_copy(update={"workspaces": kept, "partial": partial})

        return LakeManifest(files=tuple(map(narrowed, self.files)))
