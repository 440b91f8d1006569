"""What the scheduler cannot steer: other processes, sockets, and threads that it did not see start."""

import contextlib
import os
import sys
import threading
import time
from pathlib import Path

import psutil

from .tracing import frames_from
from .watching import package_of

PROCESS = "another process"

# Real seconds.
PATIENCE = 60.0  # for something that a thread is known to wait on
_GRACE = 5.0  # for threads and processes that merely exist
_SHORT_GRACE = 0.25  # for a signal, or a native thread that was idle all along


def processor_time(native_id: int) -> int | None:
    """Nanoseconds that a thread of this process has run; None once it has ended."""
    try:
        return time.clock_gettime_ns(~native_id << 3 | 6)  # Linux's id for a thread's clock
    except OSError:
        return None


def is_asleep(native_id: int) -> bool:
    """False for a thread that only waits for a core, so that load changes nothing."""
    try:
        return (
            Path(f"/proc/{native_id}/task/{native_id}/stat").read_bytes().rpartition(b")")[2].split()[0]
            == b"S"
        )
    except (OSError, IndexError):
        return True


def _native_threads() -> set[int]:
    return set(map(int, os.listdir("/proc/self/task")))


def _children() -> set[int]:
    found = set()
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if child.status() != psutil.STATUS_ZOMBIE and "resource_tracker" not in " ".join(child.cmdline()):
                found.add(child.pid)
    return found


def _serves_the_test_run(thread: threading.Thread) -> bool:
    frames = frames_from(sys._current_frames().get(thread.ident or 0))
    in_execnet = any(package_of(frame) == "execnet" for frame in frames)
    return in_execnet or thread.name.startswith(("pytest_timeout", "pydevd"))


class Outside:
    def __init__(self, steered: set[int]) -> None:
        self.names: dict[str, None] = {}  # all that was met, for the result
        self.started_process = False
        self.own_descriptors: set[int] = set()  # pipes and socket pairs with both ends in this process
        self.own_ports: set[int] = set()  # on which this process listens
        self.ours: set[int] = set()  # native ids of threads that are or were steered, and of the watchdog
        self._native, self._older_children = _native_threads(), _children()
        self._threads: dict[int, tuple[str, int | None]] = {}
        for thread in threading.enumerate():
            if thread.ident not in steered and not _serves_the_test_run(thread):
                self.add_thread(thread)

    def name(self, what: str) -> None:
        self.names[what] = None

    def add_thread(self, thread: threading.Thread) -> None:
        if thread.native_id is not None and (used := processor_time(thread.native_id)) is not None:
            self._threads[thread.native_id] = (thread.name, used)

    def threads_ran(self) -> bool:
        """Whether any of the other threads is running, or has run since the last call."""
        ran = False
        for native_id, (name, before) in list(self._threads.items()):
            asleep, used = is_asleep(native_id), processor_time(native_id)
            if used != before or not asleep:
                self.name(f"the thread {name!r}, which was running before the test")
                self._threads[native_id] = (name, used)
                ran = True
            if used is None:
                del self._threads[native_id]
        return ran

    def note_native_threads(self) -> None:
        if _native_threads() - self._native - self.ours:
            self.name("a thread that compiled code started")

    @property
    def has_threads(self) -> bool:
        return bool(self._threads)

    def process_is_running(self) -> bool:
        """One that the search has started. Older ones are merely suspect."""
        return self.started_process and bool(_children() - self._older_children)

    def is_suspect(self) -> bool:
        """Whether anything exists that might act unseen."""
        return bool(
            self._threads
            or self.names.keys() - {PROCESS}
            or _native_threads() - self._native - self.ours
            or _children()
        )

    def grace(self) -> float:
        return _GRACE if self.is_suspect() else _SHORT_GRACE
