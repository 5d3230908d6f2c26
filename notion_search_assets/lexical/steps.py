"""What the steps of a build share: taking turns, finding the previous step's manifest, and parallel work."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar, Self

from notion_search_assets.lexical.builds import Build, Builds
from notion_search_assets.model.errors import SearchError, messages_in
from notion_search_assets.storage.files import remove_files
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.manifests import Manifest

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

STEPS_LOCK = "lexical-steps"
_DISK_ERROR = re.compile(r"^(?:OSError|PermissionError): (.+)$", re.MULTILINE)


class StepManifest(Manifest):
    ASSET: ClassVar[str]
    """The asset that writes it."""

    def store(self, home: Home, build: Build) -> Self:
        self.save(home.build_folder(build.id) / f"{self.ASSET}.json")
        return self

    @classmethod
    def find(cls, home: Home, build: Build) -> Self | None:
        return cls.load(home.build_folder(build.id) / f"{cls.ASSET}.json")

    @classmethod
    def demand(cls, home: Home, build: Build) -> Self:
        if (manifest := cls.find(home, build)) is None:
            raise missing_step(build, cls.ASSET)
        return manifest

    @classmethod
    def discard(cls, home: Home, build: Build) -> None:
        remove_files([home.build_folder(build.id) / f"{cls.ASSET}.json"])


def missing_step(build: Build, asset: str) -> SearchError:
    return SearchError(
        f"Build {build.id} lacks {asset}. Materialize that asset first, or run `notion-search build`."
    )


@contextmanager
def step(home: Home, build: Build) -> Iterator[Build]:
    """Waits for any other step, and gives the build as it is now. Refuses one that was abandoned."""
    with home.lock(STEPS_LOCK, "another step of a build"):
        yield Builds(home).update(build.id)


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map`, which draws `items` on the caller's thread and only as fast as they are dealt with."""
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[R]] = deque()
        for item in items:
            if len(running) == threads:
                yield running.popleft().result()
            running.append(pool.submit(function, item))
        yield from (future.result() for future in running)


def run_on_spark[T, R](
    home: Home, spark: SparkSession, function: Callable[[T], R], items: Sequence[T], cores: int = 1
) -> list[R]:
    """One task for each item, started in order. Tasks raise, so that Spark can try them again elsewhere."""
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException
    from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests

    job = spark.sparkContext.parallelize(items, len(items)).map(function)
    if cores > 1:
        job = job.withResources(ResourceProfileBuilder().require(TaskResourceRequests().cpus(cores)).build)
    try:
        return job.collect()
    except (PySparkException, Py4JJavaError) as error:
        raised = messages_in(str(error)) or _DISK_ERROR.findall(str(error))
        raise SearchError(
            raised[-1] if raised else f"A Spark task failed. See the logs in {home.logs}."
        ) from error
