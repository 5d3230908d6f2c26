"""Naming a process so that one that later gets its pid is never mistaken for it."""

import os
import signal
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class ProcessId(NamedTuple):
    pid: int
    created: float
    arguments: tuple[str, ...] = ()

    @classmethod
    def of(cls, pid: int, arguments: tuple[str, ...] = ()) -> ProcessId:
        return cls(pid, psutil.Process(pid).create_time(), arguments)

    def is_alive(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                # A killed JVM keeps its ports and file locks until its last thread has gone.
                return process.create_time() == self.created and process.num_threads() > 1
            if process.create_time() == self.created:
                return True
            # Creation times shift when the clock is set, as it is after a laptop sleeps.
            return bool(self.arguments) and tuple(process.cmdline()[-len(self.arguments) :]) == self.arguments
        except psutil.Error:
            return False

    def stop_group(self, grace_seconds: float) -> None:
        """Ends the process and its children, which share its group."""
        if not self.is_alive():
            return
        for number, seconds in ((signal.SIGTERM, grace_seconds), (signal.SIGKILL, 30)):
            if seconds:
                self.signal_group(number)
                deadline = time.monotonic() + seconds
                while self.is_alive() and time.monotonic() < deadline:
                    time.sleep(0.02)

    def signal_group(self, number: int) -> None:
        """Only for a process that was just seen alive: later, the group's number may be another's."""
        # macOS denies permission when only zombies are left.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)
