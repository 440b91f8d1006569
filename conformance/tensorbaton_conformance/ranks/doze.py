"""How long processes have slept, which unlike the time that has passed does not grow with the machine's load."""

import contextlib
import time
from pathlib import Path

import psutil


class Doze:
    """Counts time in which no thread of these processes, or of their children, ran or was waiting for a core.

    A rank that polls for something that never comes is asleep nearly all the time, so this finds it too.
    """

    def __init__(self, pids: list[int]) -> None:
        self._pids = pids
        self._began = time.monotonic()
        self._awake: dict[Path, float] = {}
        self._awake_before = self._total_awake()

    def seconds(self) -> float:
        awake = self._total_awake() - self._awake_before
        return time.monotonic() - self._began - awake if self._awake else 0.0  # some kernels do not tell

    def _total_awake(self) -> float:
        for pid in self._pids:
            with contextlib.suppress(psutil.Error, OSError):
                for process in (pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))):
                    for path in Path(f"/proc/{process}/task").glob("*/schedstat"):
                        running, queued, _ = map(int, path.read_text().split())
                        if running:
                            self._awake[path] = (running + queued) / 1e9
        return sum(self._awake.values())
