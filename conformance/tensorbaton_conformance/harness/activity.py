"""Asking the kernel whether threads are asleep, which unlike a pause does not depend on the machine's load."""

import os
import re
import sys
import threading
import traceback
from collections.abc import Iterable
from pathlib import Path


def sleep_mark(pid: int, thread: int) -> bytes | None:
    """A value that stays the same for as long as the thread sleeps on; `None` while it can run."""
    try:
        status = Path(f"/proc/{pid}/task/{thread}/status").read_bytes()
    except OSError:
        return None
    if b"State:\tR" in status or b"State:\tD" in status:
        return None
    return b"".join(line for line in status.splitlines() if b"ctxt_switches" in line)


def sleep_marks(pids: Iterable[int]) -> list[bytes] | None:
    """The mark of every thread of these processes; `None` if any of them can run, or the kernel cannot tell."""
    marks = []
    for pid in pids:
        try:
            threads = os.listdir(f"/proc/{pid}/task")
        except OSError:
            return None
        for thread in threads:
            if (mark := sleep_mark(pid, int(thread))) is None:
                return None
            marks.append(mark)
    # gVisor counts no switches, so there a thread that wakes between two looks would seem to sleep on.
    return marks if any(re.search(b"[1-9]", mark) for mark in marks) else None


def thread_stacks() -> str:
    """Where each thread of this process is; threads in the same place are shown once."""
    frames = sys._current_frames()
    places: dict[str, list[str]] = {}
    for thread in threading.enumerate():
        if thread.ident in frames:
            stack = traceback.extract_stack(frames[thread.ident])
            shown = [frame for frame in stack if Path(frame.filename).parent != Path(__file__).parent]
            shown = [frame for frame in shown if not frame.name.startswith("_bootstrap")]
            places.setdefault("".join(traceback.format_list(shown[-8:])), []).append(thread.name)
    return "\n".join(f"Thread {', '.join(names)}:\n{place}" for place, names in places.items())
