"""Files in a folder or in S3, through the operations that both have. No file is ever seen half written."""

import mmap
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import IO, TYPE_CHECKING, Any, NamedTuple, Self

from notion_search_assets.model.errors import SearchError
from notion_search_assets.settings import Aws
from notion_search_assets.storage.extras import require_extra

if TYPE_CHECKING:
    from upath import UPath

type Location = Path | UPath

# Each transfer holds one part in memory.
_TRANSFERS_AT_ONCE = 8
_PART_BYTES = 16 * 2**20


class Stat(NamedTuple):
    size: int
    modified: float
    stamp: str
    """Changes when the file does."""
    inode: int = 0
    """Tells apart two versions of the same size, written within one tick of the clock."""


def locate(text: str, s3: Aws) -> Location:
    if not text.startswith("s3://"):
        return Path(text)
    require_extra("s3")
    from upath import UPath

    options: dict[str, Any] = {
        "endpoint_url": s3.endpoint_url,
        "client_kwargs": {"region_name": s3.region, **s3.credentials()},
        "config_kwargs": {"retries": {"mode": "standard", "max_attempts": 4}, "max_pool_connections": 64},
        "default_block_size": _PART_BYTES,
        # Other machines write there too.
        "use_listings_cache": False,
    }
    remote: UPath = UPath(text, **options)
    return remote


def parts_below(folder: Location, path: Location) -> list[str]:
    return [part for part in str(path).removeprefix(str(folder)).split("/") if part]


def read_file(path: Location) -> bytes:
    with explained(path):
        if isinstance(path, Path):
            return path.read_bytes()
        # Several requests could meet two versions of the file.
        return bytes(path.fs.cat_file(path.path, max_concurrency=1))


def read_range(path: Location, offset: int, length: int | None = None) -> bytes:
    """Fewer bytes than were asked for, or none, if the file is short or missing."""
    with suppress(FileNotFoundError), explained(path):
        if isinstance(path, Path):
            with path.open("rb") as file:
                file.seek(offset)
                return file.read(length)
        try:
            return bytes(path.fs.cat_file(path.path, start=offset, end=length and offset + length))
        except OSError as error:
            if "InvalidRange" not in str(error.__cause__):
                raise
    return b""


def mapped(path: Location) -> bytes | mmap.mmap:
    """For a reader that needs only some of a file."""
    if not isinstance(path, Path):
        return read_file(path)
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


@contextmanager
def reading(path: Location) -> Iterator[IO[bytes]]:
    with explained(path), path.open("rb") as stream:
        yield stream


def stat_of(path: Location) -> Stat | None:
    """None if there is no such file."""
    with suppress(FileNotFoundError, NotADirectoryError), explained(path):
        if isinstance(path, Path):
            # `is_file` would take a refusal or a failing disk for absence.
            return _local_stat(found) if S_ISREG((found := path.stat()).st_mode) else None
        info = path.fs.info(path.path)
        return _remote_stat(info) if info["type"] == "file" else None
    return None


def is_folder(path: Location) -> bool:
    """Unlike `is_dir`, this does not take a refusal for absence."""
    with suppress(FileNotFoundError, NotADirectoryError), explained(path):
        return S_ISDIR(path.stat().st_mode) if isinstance(path, Path) else bool(path.fs.exists(path.path))
    return False


def listing(folder: Location) -> dict[str, Stat]:
    """Every file below a folder, by its relative path, in order."""
    with explained(folder):
        if isinstance(folder, Path):
            stats = ((str(path.relative_to(folder)), stat_of(path)) for path in folder.rglob("*"))
            return dict(sorted((name, stat) for name, stat in stats if stat))
        base = f"{folder.path.rstrip('/')}/"
        return {
            name.removeprefix(base): _remote_stat(info)
            for name, info in sorted(folder.fs.find(base, detail=True).items())
            if name.startswith(base) and not name.endswith("/")
        }


def demand_listable(folder: Location) -> None:
    """For a user's folder, since `listing` passes over links to folders and folders that it may not read."""
    for parent, names, _ in os.walk(folder) if isinstance(folder, Path) else ():
        names[:] = [name for name in names if not is_marker(name) and name != "lost+found"]
        for below in (Path(parent, name) for name in names):
            if below.is_symlink() or not os.access(below, os.R_OK | os.X_OK):
                raise SearchError(
                    f"{below} is a link or cannot be read, so its files would be missed. "
                    "Make it a readable folder."
                )


def is_marker(name: str) -> bool:
    """As in Spark, `.draft` and `_SUCCESS` hold no data, and a folder such as `_day=3` does."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


class NewFile:
    """It appears whole at `finish`, in place of any other. As a context, a failure discards it."""

    def __init__(self, path: Location, *, durable: bool = True) -> None:
        self._path, self._durable = path, durable
        self._draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
        if isinstance(path, Path):
            path.parent.mkdir(parents=True, exist_ok=True)
        self.stream: Any = (self._draft if isinstance(path, Path) else path).open("wb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            self.discard()
        else:
            self.finish()

    def write(self, content: bytes) -> None:
        with explained(self._path):
            self.stream.write(content)

    def finish(self) -> None:
        try:
            if isinstance(self._path, Path):
                self._finish_locally(self._path)
            else:
                with explained(self._path):
                    self.stream.close()
        except BaseException:
            self.discard()
            raise

    def discard(self) -> None:
        # The failure that led here is the one to report.
        with suppress(OSError, SearchError), explained(self._path):
            if isinstance(self._path, Path):
                self._draft.unlink(missing_ok=True)
                self.stream.close()
            else:
                self.stream.closed = True  # Or the collector would finish the upload.
                self.stream.discard()

    def _finish_locally(self, path: Path) -> None:
        self.stream.flush()
        if self._durable:
            os.fsync(self.stream.fileno())
        self.stream.close()
        self._draft.replace(path)
        if self._durable:
            sync_folder(path.parent)


def write_atomically(path: Location, content: bytes, *, durable: bool = True) -> None:
    """After a crash, or if `durable` a power cut, the file holds all of the old content or all of the new."""
    with NewFile(path, durable=durable) as file:
        file.write(content)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def copy_files(sources: Mapping[Location, Location]) -> None:
    """`sources` is by destination. Within a disk the copies are hard links, and within S3 it makes them."""
    _in_parallel(lambda destination: _copy(sources[destination], destination), list(sources))


def remove_files(paths: Iterable[Location]) -> None:
    _in_parallel(_remove, list(paths))


def remove_tree(folder: Location) -> None:
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
    else:
        remove_files(folder / name for name in listing(folder))


def remove_drafts(folder: Location, within: str = "**") -> None:
    """Those that killed writers left in the subfolders that match. Call it while nobody writes there."""
    if isinstance(folder, Path):
        remove_files(folder.glob(f"{within}/.*.tmp"))


@contextmanager
def explained(path: Location) -> Iterator[None]:
    """Turns each failure of S3, but for a missing file, into a `SearchError`."""
    if isinstance(path, Path):
        yield
        return
    from aiohttp import ClientError as TransferError
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (OSError, BotoCoreError, ClientError, TransferError) as error:
        if isinstance(error, FileNotFoundError) and "NoSuchBucket" not in str(error.__cause__):
            raise
        raise SearchError(
            f"S3 failed at {path} ({str(error)[:300] or type(error).__name__}). "
            "Check the bucket, and the s3 settings and their permissions. Then run the command again."
        ) from error


def _copy(source: Location, destination: Location) -> None:
    with explained(destination):
        if isinstance(destination, Path):
            destination.parent.mkdir(parents=True, exist_ok=True)
            os.link(str(source), destination)
        elif isinstance(source, Path):
            destination.fs.put_file(str(source), destination.path, chunksize=_PART_BYTES, max_concurrency=1)
        else:
            destination.fs.cp_file(source.path, destination.path)


def _remove(path: Location) -> None:
    with suppress(FileNotFoundError), explained(path):
        if isinstance(path, Path):
            path.unlink()
        else:
            path.fs.rm_file(path.path)


def _in_parallel[T](work: Callable[[T], None], items: Sequence[T]) -> None:
    threads = ThreadPoolExecutor(_TRANSFERS_AT_ONCE)
    try:
        list(threads.map(work, items))
    finally:
        threads.shutdown(cancel_futures=True)


def _local_stat(status: os.stat_result) -> Stat:
    return Stat(status.st_size, status.st_mtime, f"@{status.st_size}-{status.st_mtime_ns}", status.st_ino)


def _remote_stat(info: Mapping[str, Any]) -> Stat:
    tag = info["ETag"].strip('"')
    return Stat(info["size"], info["LastModified"].timestamp(), f"@{info['size']}-{tag}")
