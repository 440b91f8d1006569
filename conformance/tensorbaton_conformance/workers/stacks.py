"""Where threads are, in the form in which reports show it."""

import faulthandler
import re
import signal
import sys
import threading
import traceback
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

STACKS_SIGNAL = signal.SIGRTMIN + 7  # one that libraries and tests are unlikely to use

_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')
_FRAMES_SHOWN = 8
_OURS = Path(__file__).parents[1]
_HIDDEN = (
    *(f"{_OURS}/{part}" for part in ("workers/", "trial/", "pytest_plugin/", "mpi_rules/", "registry.py")),
    "<",
)

destination: int | None = None
"""The descriptor to which this process writes its stacks."""


def write_stacks_to(descriptor: int) -> None:
    """On a crash, and on `STACKS_SIGNAL`. Forks of this process do the same."""
    global destination
    destination = descriptor
    faulthandler.enable(descriptor)
    faulthandler.register(STACKS_SIGNAL, descriptor)


def answers_with_stacks(pid: int) -> bool:
    """Whether the process handles `STACKS_SIGNAL`, which would kill any other."""
    try:
        caught = re.findall(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text(errors="replace"))
    except OSError:
        return False
    return any(int(mask, 16) >> (STACKS_SIGNAL - 1) & 1 for mask in caught)


def thread_stacks() -> str:
    """Where each thread of this process is."""
    frames = sys._current_frames()
    threads = (thread for thread in threading.enumerate() if thread.ident in frames)
    return _shown((one.name, traceback.extract_stack(frames[one.ident or 0])) for one in threads)


def readable_dump(dump: str) -> str:
    """What faulthandler wrote, with source lines."""
    threads = (
        [
            traceback.FrameSummary(file, int(line), name)
            for file, line, name in reversed(_FRAME.findall(block))
        ]
        for block in re.split(r"\(most recent call first\):", dump)[1:]
    )
    fatal = re.findall(r"^Fatal Python error.*\n", dump, re.M)
    return "".join(fatal) + _shown((str(number), frames) for number, frames in enumerate(threads, 1))


def _shown(threads: Iterable[tuple[str, list[traceback.FrameSummary]]]) -> str:
    """Without the frames of the harness and of pytest. Threads in the same place are shown once."""
    places = defaultdict(list)
    for name, frames in threads:
        frames = [
            frame
            for frame in frames
            if not frame.filename.startswith(_HIDDEN)
            and not re.search("/(_?pytest|pluggy)(/|$)", frame.filename)
            if not frame.name.startswith("_bootstrap")
        ]
        if frames:
            places["".join(traceback.format_list(frames[-_FRAMES_SHOWN:]))].append(name)
    return "\n".join(f"Thread {', '.join(names)}:\n{place}" for place, names in places.items())
