"""Servers that outlive the command that starts them: at most one of each name in a home."""

import json
import logging
import random
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from notion_search_assets.model.errors import SearchError
from notion_search_assets.services.processes import ProcessId
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.manifests import Manifest, NewerFormat

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
# Below the ranges from which Linux and macOS number outgoing connections.
_PORTS = range(20_000, 32_000)
_START_SECONDS = 300
_START_ATTEMPTS = 3


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    url: str
    is_ready: Callable[[], bool]
    popen: dict[str, Any] = field(default_factory=dict)
    """More arguments for `Popen`, such as `env`, `cwd` and `user`."""
    grace_seconds: float = 30
    owner: ProcessId | None = None
    """A process that the server must not outlive."""
    scratch: Path | None = None
    """A folder to remove if the server is ended because its owner or its home has gone."""


class Running(Manifest):
    home: Path
    process: ProcessId
    owner: ProcessId | None
    url: str
    ports: tuple[int, ...]
    grace_seconds: float
    ready: bool = False
    dismissed: bool = False
    """Asked to stop, so nothing should start it again unasked."""


class Daemon:
    def __init__(self, home: Home, name: str) -> None:
        self.home = home
        self.name = name
        self.log_file = home.logs / f"{name}.log"
        self._record = home.services / f"{name}.json"

    @classmethod
    def recorded(cls, home: Home, pattern: str = "*") -> list[Daemon]:
        return [cls(home, path.stem) for path in sorted(home.services.glob(f"{pattern}.json"))]

    def running(self) -> Running | None:
        """The live process, which may still be starting."""
        last = self._last()
        return last if last and last.process.is_alive() else None

    def has_crashed(self) -> bool:
        """Whether it ended without `stop`."""
        last = self._last()
        return last is not None and not last.dismissed and not last.process.is_alive()

    def ensure(self, launch: Callable[[Sequence[int]], Launch], ports: int = 1) -> Running:
        """The running server. If there is none, `launch` gets free ports and says how to start it."""
        if running := self._usable():
            return running
        with self.home.machine_lock(f"service-{self.name}", f"another command to start {self.name}"):
            return self._usable() or self._start(launch, ports)

    def stop(self) -> None:
        with self.home.machine_lock(f"service-{self.name}", f"{self.name} to start"):
            self._stop(dismissed=True)

    def has_logged(self, text: str) -> bool:
        """Whether this run of the server has written `text`."""
        return text.encode() in self.log_file.read_bytes()

    def _last(self) -> Running | None:
        try:
            last = Running.load(self._record)
        except NewerFormat:
            raise
        except SearchError:  # A damaged record is replaced at the next start.
            return None
        # A copied home must leave the original's servers alone.
        return last if last and last.home == self.home.root else None

    def _usable(self) -> Running | None:
        running = self.running()
        if running and running.ready and (running.owner is None or running.owner.is_alive()):
            return running
        return None

    def _stop(self, dismissed: bool) -> None:
        if last := self._last():
            with suppress(OSError):  # Stopping must work on a full disk.
                last.model_copy(update={"ready": False, "dismissed": dismissed}).save(self._record)
            if last.process.is_alive():
                last.process.stop_group(last.grace_seconds)

    def _start(self, describe: Callable[[Sequence[int]], Launch], count: int) -> Running:
        self._stop(dismissed=False)
        last = self._last()
        # The same ports as before, so that clients that stayed open find the server again.
        ports = last.ports if last else ()
        for _ in range(_START_ATTEMPTS):
            ports = _free_ports(count, ports)
            launch = describe(ports)
            log.info("Starting %s at %s", self.name, launch.url)
            running = self._spawn(launch, ports)
            if self._becomes_ready(running, launch):
                running = running.model_copy(update={"ready": True})
                running.save(self._record)
                return running
            if all(map(_is_free, ports)):
                break
        raise SearchError(f"{self.name} stopped while it was starting. The cause is in {self.log_file}.")

    def _spawn(self, launch: Launch, ports: tuple[int, ...]) -> Running:
        self.log_file.parent.mkdir(exist_ok=True)
        if self.log_file.exists():
            self.log_file.replace(self.log_file.with_suffix(".previous.log"))
        with self.log_file.open("ab") as output:
            detached: dict[str, Any] = {"stdout": output, "stderr": output, "start_new_session": True}
            try:
                server = subprocess.Popen(
                    launch.command, stdin=subprocess.DEVNULL, **detached, **launch.popen
                )
            except OSError as error:
                raise SearchError(f"{self.name} cannot be started: {error}.") from None
            running = Running(
                home=self.home.root,
                process=ProcessId.of(server.pid, tuple(launch.command[1:])),
                owner=launch.owner,
                url=launch.url,
                ports=ports,
                grace_seconds=launch.grace_seconds,
            )
            command = [sys.executable, "-m", f"{__package__}.watchdog"]
            try:
                running.save(self._record)
                watchdog = subprocess.Popen(command, stdin=subprocess.PIPE, cwd="/", **detached)
            except BaseException:
                # With no record, nothing could stop it later.
                running.process.stop_group(grace_seconds=0)
                raise
        orders = json.dumps([running.process, self._record, launch.owner, launch.scratch], default=str)
        # These threads also collect the two processes, if they end before this one does.
        threading.Thread(target=watchdog.communicate, args=[orders.encode()], daemon=True).start()
        threading.Thread(target=server.wait, daemon=True).start()
        return running

    def _becomes_ready(self, running: Running, launch: Launch) -> bool:
        deadline = time.monotonic() + _START_SECONDS
        while running.process.is_alive():
            if launch.is_ready():
                return True
            if time.monotonic() > deadline:
                running.process.stop_group(grace_seconds=0)
                raise SearchError(f"{self.name} did not start in {_START_SECONDS} s. See {self.log_file}.")
            time.sleep(0.05)
        return False


def _free_ports(count: int, preferred: Sequence[int]) -> tuple[int, ...]:
    candidates = dict.fromkeys([*preferred, *random.SystemRandom().sample(_PORTS, 200)])
    free = filter(_is_free, candidates)
    return tuple(next(free) for _ in range(count))


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True
