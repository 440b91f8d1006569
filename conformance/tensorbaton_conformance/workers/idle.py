"""Asks the kernel whether threads are asleep, which unlike a pause does not depend on the machine's load."""

import contextlib
import os
import re
from pathlib import Path

import psutil

LOOK_INTERVAL = 0.25


def sleep_mark(pid: int, thread: int) -> bytes | None:
    """A value that stays the same for as long as the thread sleeps on; `None` while it can run."""
    try:
        status = Path(f"/proc/{pid}/task/{thread}/status").read_bytes()
    except OSError:
        return None
    if b"State:\tR" in status or b"State:\tD" in status:
        return None
    return b"".join(line for line in status.splitlines() if b"ctxt_switches" in line)


def _sleep_marks(processes: list[psutil.Process]) -> list[bytes] | None:
    """The mark of every thread; `None` if any of them can run, or the kernel cannot tell."""
    marks = []
    for process in processes:
        try:
            threads = os.listdir(f"/proc/{process.pid}/task")
        except OSError:
            return None
        for thread in threads:
            if (mark := sleep_mark(process.pid, int(thread))) is None:
                return None
            marks.append(mark)
    # gVisor counts no switches, so there a thread that wakes between two looks would seem to sleep on.
    return marks if any(re.search(b"[1-9]", mark) for mark in marks) else None


class IdleTimer:
    """Measures how long some processes have been idle, when it is given a look at them every `LOOK_INTERVAL`."""

    def __init__(self) -> None:
        self.still = 0.0
        """Seconds since any thread last ran."""
        self.asleep = 0.0
        """Seconds in all in which none could run. A thread that polls in vain is asleep nearly all the time."""
        self._marks: list[bytes] | None = None
        self._busy: float | None = None

    def look(self, processes: list[psutil.Process]) -> None:
        marks, busy = _sleep_marks(processes), 0.0
        for process in processes:
            with contextlib.suppress(psutil.Error):
                busy += sum(process.cpu_times()[:2])
        self.still = self.still + LOOK_INTERVAL if marks and marks == self._marks else 0.0
        # Threads that take turns quickly can each be asleep when looked at, so their processor time counts too.
        if marks and self._busy is not None:
            self.asleep += max(0.0, LOOK_INTERVAL - max(0.0, busy - self._busy))
        self._marks, self._busy = marks, busy
