"""What a node of either engine is started with."""

import http.client
import json
import shutil
import sys
import uuid
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from notion_search_assets.services.account import hand_over, popen_options
from notion_search_assets.services.daemons import LOOPBACK, Daemon, Launch
from notion_search_assets.services.java import LATE_OPTIMIZATION

_SETTINGS = {
    "network.host": LOOPBACK,
    "discovery.type": "single-node",
    "action.auto_create_index": False,
    "indices.recovery.max_bytes_per_sec": "0",
    # The defaults are shares of the disk, and stop writes on a laptop that has tens of gigabytes left.
    "cluster.routing.allocation.disk.watermark.low": "500mb",
    "cluster.routing.allocation.disk.watermark.high": "300mb",
    "cluster.routing.allocation.disk.watermark.flood_stage": "200mb",
    # So that writes resume soon after space is freed. The engine allows no shorter interval.
    "cluster.info.update.interval": "10s",
    "cluster.routing.allocation.disk.reroute_interval": "1s",
    # It counts garbage as use, and so refuses requests at random on a small heap.
    "indices.breaker.total.use_real_memory": False,
}

_LOGGING = """\
appender.console.type = Console
appender.console.name = console
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d{ISO8601} %-5p %c{1}: %m%n
rootLogger.level = info
rootLogger.appenderRef.console.ref = console
"""


class Node(NamedTuple):
    daemon: Daemon
    folder: Path
    ports: Sequence[int]
    """For HTTP and for the transport."""
    heap_mb: int
    settings: Mapping[str, Any]
    collector: str

    def jvm_options(self) -> list[str]:
        return [
            f"-Xms{self.heap_mb}m",
            f"-Xmx{self.heap_mb}m",
            f"-XX:+Use{self.collector}GC",
            "-XX:+ExitOnOutOfMemoryError",
            "-XX:-UsePerfData",
            *LATE_OPTIMIZATION,
            *(["-XX:+UseTransparentHugePages"] if sys.platform == "linux" else []),
            "-Dorg.apache.lucene.store.MMapDirectory.sharedArenaMaxPermits=1",
            f"-Djava.io.tmpdir={self.folder / 'tmp'}",
        ]

    def renew(self, *names: str) -> None:
        """Makes these folders, empty."""
        for name in names:
            shutil.rmtree(self.folder / name, ignore_errors=True)
            (self.folder / name).mkdir(parents=True)

    def configure(self, engine: str, settings: Mapping[str, Any]) -> None:
        identity = {
            "cluster.name": f"notion-search-{uuid.uuid4().hex[:12]}",
            "node.name": self.daemon.name,
            "http.port": self.ports[0],
            "transport.port": self.ports[1],
        }
        text = json.dumps({**_SETTINGS, **identity, **settings, **self.settings}, ensure_ascii=False)
        (self.folder / "config" / f"{engine}.yml").write_text(text, "utf-8")
        (self.folder / "config" / "log4j2.properties").write_text(_LOGGING)

    def launch(self, command: Sequence[str], variables: Mapping[str, str]) -> Launch:
        hand_over(self.folder)
        popen = popen_options(self.folder)
        # An S3 module would ask the cloud's metadata service for its region. These nodes use only folders.
        popen["env"] |= {"AWS_EC2_METADATA_DISABLED": "true", **variables}
        return Launch(
            command,
            url=f"http://{LOOPBACK}:{self.ports[0]}",
            is_ready=lambda: self.has_started() and _has_opened_indices(self.ports[0]),
            popen=popen,
        )

    def has_started(self) -> bool:
        return self.daemon.has_logged("Node: started")


def _has_opened_indices(port: int) -> bool:
    """Waits for the shards on disk. A damaged index does not keep the node from serving the others."""
    path = "/_cluster/health?wait_for_status=yellow&wait_for_no_initializing_shards=true&timeout=20s"
    try:
        with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=60)) as connection:
            connection.request("GET", path)
            health = json.load(connection.getresponse())
    except OSError, http.client.HTTPException:
        return False
    return bool(health.get("initializing_shards") == 0)
