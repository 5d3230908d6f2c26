"""From JSON Lines to searchable with one replica, beside two bulk loads."""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import orjson
from elasticsearch.helpers import parallel_bulk

from benchmarks.cluster import TwoNodes, two_nodes
from benchmarks.commands import new_terminal
from benchmarks.common import print_table, prose_lines
from notion_search_assets.lake.generator import generate_records
from notion_search_assets.lexical.builds import Builds
from notion_search_assets.lexical.steps import in_threads

NAME, SHARDS, WORKSPACES, FILES = "blocks", 4, 200, 16
MAPPINGS = {
    "dynamic": "strict",
    "properties": {
        **{name: {"type": "keyword"} for name in ("workspace", "type", "parent_id", "author")},
        "edited_at": {"type": "date"},
        "text": {"type": "text"},
    },
}
TUNED = {
    "number_of_replicas": 0,
    "refresh_interval": -1,
    "translog.durability": "async",
    "translog.flush_threshold_size": "4gb",
    "compound_format": False,
}


class Result(NamedTuple):
    seconds: float
    serving_cpu: float


def write_documents(folder: Path, documents: int) -> None:
    records = generate_records(documents, WORKSPACES, 1, prose_lines())
    blocks = (record for record in records if record.table == "block")
    for number, batch in zip(count(), batched(blocks, -(-documents // FILES))):
        with (folder / f"part-{number:02d}.jsonl").open("wb") as file:
            for record in batch:
                value = record.parsed()
                source = {
                    "workspace": record.space_id,
                    "type": value["type"],
                    "parent_id": value["parent_id"],
                    "author": value["created_by_id"],
                    "edited_at": value["last_edited_time"],
                    "text": value["properties"]["title"][0][0],
                }
                row = {"id": record.id, "routing": record.space_id, "version": record.seq, "source": source}
                file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))


def lines(folder: Path) -> Iterator[bytes]:
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            yield from file


def action(row: dict[str, Any]) -> dict[str, Any]:
    return {
        "_id": row["id"],
        "routing": row["routing"],
        "version": row["version"],
        "version_type": "external",
    }


def live_bulk(cluster: TwoNodes, folder: Path) -> None:
    settings = {"number_of_shards": SHARDS, "number_of_replicas": 1, "refresh_interval": "1s"}
    cluster.engine.indices.create(
        index=NAME, settings=settings, mappings=MAPPINGS, wait_for_active_shards="all"
    )
    actions = (action(row) | {"_source": row["source"]} for row in map(orjson.loads, lines(folder)))
    assert all(ok for ok, _ in parallel_bulk(cluster.engine, actions, index=NAME))
    cluster.engine.indices.refresh(index=NAME)


def tuned_bulk(cluster: TwoNodes, folder: Path) -> None:
    """Bodies are made without the helpers, and answers are cut to one flag."""
    engine = cluster.engine
    engine.indices.create(index=NAME, settings={"number_of_shards": SHARDS, **TUNED}, mappings=MAPPINGS)

    def send(batch: list[bytes]) -> bool:
        pairs = (({"index": action(row)}, row["source"]) for row in map(orjson.loads, batch))
        body = b"".join(
            orjson.dumps(part, option=orjson.OPT_APPEND_NEWLINE) for pair in pairs for part in pair
        )
        return engine.bulk(index=NAME, operations=body, filter_path="errors")["errors"]

    assert not any(in_threads(send, batched(lines(folder), 10_000), 3))
    engine.indices.flush(index=NAME)
    engine.indices.put_settings(index=NAME, settings={"number_of_replicas": 1, "refresh_interval": "1s"})
    engine.cluster.health(index=NAME, wait_for_status="green", timeout="1h")
    engine.indices.refresh(index=NAME)


def time_peer(load: Callable[[TwoNodes, Path], None], cluster: TwoNodes, folder: Path) -> list[Result]:
    start, cpu = time.perf_counter(), cluster.cpu_seconds()
    load(cluster, folder)
    return [Result(time.perf_counter() - start, cluster.cpu_seconds() - cpu)]


def time_product(cluster: TwoNodes, folder: Path) -> list[Result]:
    """Until the restored indices are searchable, and until the whole command ends."""
    with new_terminal(engine=cluster.settings) as terminal, ThreadPoolExecutor(1) as thread:
        mapping, builds = terminal.folder / "mapping.json", Builds(terminal.home, NAME)
        settings = {"number_of_shards": SHARDS, "number_of_replicas": 1}
        mapping.write_bytes(orjson.dumps({"settings": settings, "mappings": MAPPINGS}))
        start, cpu = time.perf_counter(), cluster.cpu_seconds()
        command = thread.submit(terminal.run, "index", folder, "--mapping", mapping, "--alias", NAME)
        while not (command.done() or any(build.phase == "caught_up" for build in builds.all())):
            time.sleep(0.1)
        searchable = Result(time.perf_counter() - start, cluster.cpu_seconds() - cpu)
        return [searchable, Result(command.result().seconds, cluster.cpu_seconds() - cpu)]


CONTENDERS = {
    "index": (time_product, ["`index`, until searchable", "`index`, with its audit of every document"]),
    "live": (partial(time_peer, live_bulk), ["`parallel_bulk`, with a replica and a 1 s refresh"]),
    "tuned": (partial(time_peer, tuned_bulk), ["Tuned bulk, with the replica added afterwards"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=3_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    options, results = parser.parse_args(), defaultdict(list)
    with TemporaryDirectory() as folder:
        write_documents(Path(folder), options.documents)
        for measure, names in [CONTENDERS[name] for name in options.only] * options.runs:
            with two_nodes() as cluster:
                for name, result in zip(names, measure(cluster, Path(folder)), strict=True):
                    results[name].append(result)
                assert cluster.engine.count(index=NAME)["count"] == options.documents
                assert cluster.engine.cluster.health(index=NAME)["active_shards"] == 2 * SHARDS
    medians = {
        name: Result(*map(statistics.median, zip(*runs, strict=True))) for name, runs in results.items()
    }
    first = next(iter(medians.values()))
    print_table(
        f"{options.documents:,} documents into two nodes, median of {options.runs}",
        ["Way", "Seconds", "Ratio", "CPU seconds of the cluster", "Ratio"],
        [
            [
                name,
                f"{seconds:.0f}",
                f"{seconds / first.seconds:.2f}x",
                f"{cpu:.0f}",
                f"{cpu / first.serving_cpu:.1f}x",
            ]
            for name, (seconds, cpu) in medians.items()
        ],
    )


if __name__ == "__main__":
    main()
