"""Runs a function over tasks on Spark."""

from collections.abc import Callable, Sequence
from functools import partial

from notion_search_assets.model.errors import SearchError
from notion_search_assets.services.spark import Spark
from notion_search_assets.storage.collector import collect_rarely

_PARTITIONS_PER_CORE = 2


def run_tasks[Task, Result](
    spark: Spark, function: Callable[[Task], Result], tasks: Sequence[Task]
) -> list[Result]:
    """Results in the order of the tasks. With no tasks, Spark is not started."""
    if not tasks:
        return []
    context = spark().sparkContext
    partitions = min(len(tasks), _PARTITIONS_PER_CORE * context.defaultParallelism)
    results = []
    for outcome in context.parallelize(tasks, partitions).map(partial(_attempt, function)).collect():
        if isinstance(outcome, SearchError):
            raise outcome
        results.append(outcome)
    return results


def _attempt[Task, Result](function: Callable[[Task], Result], task: Task) -> Result | SearchError:
    collect_rarely()
    # Raised in a task, the message would reach the user inside a Java stack trace.
    try:
        return function(task)
    except SearchError as error:
        return error
