"""The few calls of psutil that the suite makes on one host, read from /proc. Only ../gpu.py uses it, if it must."""

import contextlib
import mmap
import os
import signal
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace

STATUS_ZOMBIE = "Z"
_POLL_SECONDS = 0.002


class Error(Exception):
    pass


class NoSuchProcess(Error):
    pass


class TimeoutExpired(Error):
    pass


def _stat(pid: int) -> list[str]:
    """From the third field on."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except (FileNotFoundError, ProcessLookupError):
        raise NoSuchProcess(pid) from None


class Process:
    def __init__(self, pid: int | None = None) -> None:
        self.pid = os.getpid() if pid is None else pid
        self._started = _stat(self.pid)[19]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Process) and (self.pid, self._started) == (other.pid, other._started)

    def __hash__(self) -> int:
        return self.pid

    def _stat(self) -> list[str]:
        if (fields := _stat(self.pid))[19] != self._started:  # a later process has its id
            raise NoSuchProcess(self.pid)
        return fields

    def status(self) -> str:
        return self._stat()[0]

    def num_threads(self) -> int:
        return int(self._stat()[17])

    def num_fds(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def memory_info(self) -> SimpleNamespace:
        fields = self._stat()
        return SimpleNamespace(vms=int(fields[20]), rss=int(fields[21]) * mmap.PAGESIZE)

    def children(self, recursive: bool = False) -> list["Process"]:
        by_parent: dict[int, list[Process]] = {}
        for process in process_iter():
            with contextlib.suppress(NoSuchProcess):
                by_parent.setdefault(int(_stat(process.pid)[1]), []).append(process)
        found = by_parent.pop(self.pid, [])
        for child in found if recursive else ():
            found += by_parent.pop(child.pid, [])
        return found

    def send_signal(self, number: int) -> None:
        self._stat()
        try:
            os.kill(self.pid, number)
        except ProcessLookupError:
            raise NoSuchProcess(self.pid) from None

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def wait(self, timeout: float | None = None) -> int | None:
        """The exit status of a child, or `None` for any other process."""
        began = time.monotonic()
        while True:
            try:
                self._stat()
                with contextlib.suppress(ChildProcessError):
                    pid, status = os.waitpid(self.pid, os.WNOHANG)
                    if pid:
                        return os.waitstatus_to_exitcode(status)
            except NoSuchProcess:
                return None
            if timeout is not None and time.monotonic() - began >= timeout:
                raise TimeoutExpired(self.pid)
            time.sleep(_POLL_SECONDS)


def process_iter() -> Iterator[Process]:
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with contextlib.suppress(NoSuchProcess):
            yield Process(pid)


def wait_procs(processes: Iterable[Process], timeout: float) -> None:
    end = time.monotonic() + timeout
    for process in processes:
        with contextlib.suppress(TimeoutExpired):
            process.wait(end - time.monotonic())
