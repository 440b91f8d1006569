"""Seeded pauses before the lines of a Python implementation, which open the windows that races need."""

import functools
import itertools
import random
import site
import sysconfig
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

_SUITE = Path(__file__).parent.parent
_INSTALLED = [
    Path(folder)
    for folder in (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
]


@functools.cache
def _belongs_to(package: str, filename: str) -> bool:
    """The implementation's own code: not the suite's, and not that of other installed packages."""
    path = Path(filename)
    if filename.startswith("<") or path.is_relative_to(_SUITE):
        return False
    inside = [path.relative_to(folder) for folder in _INSTALLED if path.is_relative_to(folder)]
    return not inside or any(Path(relative.parts[0]).stem == package for relative in inside)


@contextmanager
def jitter(implementation: ModuleType, seed: int, chance: float, longest: float) -> Iterator[None]:
    """Threads started inside the block pause, with this chance, for up to `longest` seconds before a line."""
    package = implementation.__name__.partition(".")[0]
    thread_numbers = itertools.count()
    local = threading.local()
    over = threading.Event()

    def on_line(frame: FrameType, event: str, argument: object) -> Any:
        if event == "line" and local.random.random() < chance and not over.is_set():
            time.sleep(local.random.random() * longest)
        return on_line

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        if over.is_set() or not _belongs_to(package, frame.f_code.co_filename):
            return None
        if not hasattr(local, "random"):
            local.random = random.Random(f"{seed}/{next(thread_numbers)}")
        return on_line

    previous = threading.gettrace()
    threading.settrace(on_call)
    try:
        yield
    finally:
        over.set()
        threading.settrace(previous)
