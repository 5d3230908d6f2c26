"""The Kafka broker that the product runs: one process, which is also its own controller."""

import base64
import json
import logging
import subprocess
import uuid
from collections.abc import Sequence
from pathlib import Path

from notion_search_assets.model.errors import SearchError
from notion_search_assets.model.records import MAX_VALUE_BYTES
from notion_search_assets.services.account import hand_over, popen_options, runnable, server_subfolder
from notion_search_assets.services.daemons import LOOPBACK, Daemon, Launch
from notion_search_assets.services.downloads import maven_jars
from notion_search_assets.services.java import java_command, runtime
from notion_search_assets.storage.home import Home

log = logging.getLogger(__name__)

KAFKA_VERSION = "4.4.0"
MAX_MESSAGE_BYTES = MAX_VALUE_BYTES + 2**20
"""The largest value, with room for its ids and Kafka's framing."""

_NAME = "kafka"
_PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    # Relative, because Kafka splits this value at commas.
    "log.dirs": "data",
    "auto.create.topics.enable": "false",
    "message.max.bytes": MAX_MESSAGE_BYTES,
    "log.retention.hours": 30 * 24,
    # With no replica, only the disk can keep an acknowledged message through a power cut.
    "log.flush.interval.messages": 1,
    # A group that loses its offsets after an idle week would take all that has expired for lost.
    "offsets.retention.minutes": 100 * 365 * 24 * 60,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    # After a crash, the new process waits for the old one's session to end.
    "broker.session.timeout.ms": 3000,
    "broker.heartbeat.interval.ms": 500,
    "log.cleaner.dedupe.buffer.size": 4 * 2**20,
}
_JVM_OPTIONS = (
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-UsePerfData",
    "-Djava.io.tmpdir=.",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss,SSS",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)


def ensure_broker(home: Home) -> str:
    """The broker's `host:port`. It is installed and started if need be."""
    daemon = Daemon(home, _NAME)
    return daemon.ensure(lambda ports: broker_launch(daemon, ports), ports=2).url


def revive_broker(home: Home) -> None:
    """Starts the broker again after a crash. One that `down` stopped stays down."""
    if Daemon(home, _NAME).has_crashed():
        try:
            ensure_broker(home)
        except (SearchError, OSError) as error:  # The caller goes on waiting, and tries again.
            log.warning("Kafka did not start again. %s", error)


def running_broker(home: Home) -> str | None:
    running = Daemon(home, _NAME).running()
    return running.url if running else None


def broker_has_run(home: Home) -> bool:
    return bool(Daemon.recorded(home, _NAME))


def broker_launch(
    daemon: Daemon, ports: Sequence[int], protocol: str = "PLAINTEXT", extra: str = ""
) -> Launch:
    """`protocol` secures the clients' listener, and `extra` holds the properties that it needs."""
    clients, controller = (f"{LOOPBACK}:{port}" for port in ports)
    properties = _PROPERTIES | {
        "listeners": f"CLIENTS://{clients},CONTROLLER://{controller}",
        "listener.security.protocol.map": f"CLIENTS:{protocol},CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "CLIENTS",
        "controller.quorum.voters": f"1@{controller}",
    }
    java = [
        str(java_command(runnable(runtime(daemon.home)))),
        *_JVM_OPTIONS,
        "-cp",
        str(runnable(_jars(daemon.home)) / "*"),
    ]
    folder = server_subfolder(daemon.home, daemon.name)
    file = folder / "server.properties"
    file.unlink(missing_ok=True)
    file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()) + extra)
    hand_over(file)
    if not (folder / "data" / "meta.properties").exists():
        _format(java, file)
    return Launch(
        [*java, "kafka.Kafka", str(file)],
        url=clients,
        is_ready=lambda: daemon.has_logged("Kafka Server started"),
        popen=popen_options(folder),
    )


def _jars(home: Home) -> Path:
    digests = json.loads(Path(__file__).with_name("kafka_jars.json").read_bytes())
    return maven_jars(home.settings.cache / f"kafka-{KAFKA_VERSION}", f"Kafka {KAFKA_VERSION}", digests)


def _format(java: Sequence[str], file: Path) -> None:
    cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
    command = [*java, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "--config", str(file)]
    result = subprocess.run(command, capture_output=True, text=True, **popen_options(file.parent))
    if result.returncode:
        raise SearchError(
            f"Kafka could not prepare {file.parent}: {result.stderr.strip()[:500]}\n"
            "Check that the folder is writable and has free space."
        )
