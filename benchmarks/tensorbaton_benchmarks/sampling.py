"""Where a benchmark's threads spend their time, found by interrupting them."""

import contextlib
import signal
import sys
import threading
from collections import defaultdict
from time import clock_gettime, monotonic
from types import FrameType
from typing import Any, NamedTuple

_INTERVAL = 0.0005
_RESUME = (lambda: None).__code__.co_code[:2]


class Place(NamedTuple):
    file: str
    line: int
    function: str


Profile = dict[tuple[bool, bool, tuple[Place, ...]], float]
"""Seconds by thread and stack: whether it is the calling one, whether it is another that did not run, the frames."""


class Sampler:
    """A context manager that can be entered many times. It needs signals, and so the main thread."""

    def __init__(self) -> None:
        self.wanted = False
        self.profile: Profile = defaultdict(float)
        self._ran: dict[int, float] = {}
        self._before: tuple[Any, tuple[float, float]] | None = None
        self._since: float | None = None
        self._unsampled, self._switch_interval = 0.0, sys.getswitchinterval()

    def __enter__(self) -> None:
        if self.wanted and threading.current_thread() is threading.main_thread():
            if self._before is None:
                sys.setswitchinterval(_INTERVAL)  # or a thread could finish before the handler got to run
                handler = signal.signal(signal.SIGALRM, self._sample)
                self._before = handler, signal.setitimer(signal.ITIMER_REAL, _INTERVAL, _INTERVAL)
            self._since = monotonic()

    def __exit__(self, *details: object) -> None:
        since, self._since = self._since, None
        if since is not None:
            self._unsampled += monotonic() - since

    def close(self) -> None:
        if self._before:
            sys.setswitchinterval(self._switch_interval)
            signal.setitimer(signal.ITIMER_REAL, *self._before[1])
            signal.signal(signal.SIGALRM, self._before[0] or signal.SIG_DFL)

    def _sample(self, number: int, here: FrameType | None) -> None:
        since, self._since = self._since, None
        if since is None:
            return
        # Native code delays the handler, so a sample stands for all the time since the one before.
        seconds, self._unsampled = self._unsampled + monotonic() - since, 0.0
        before, self._ran = self._ran, _processor_times()
        for thread, frame in sys._current_frames().items():
            calling = thread == threading.get_ident()
            idle = not calling and self._ran.get(thread, seconds) - before.get(thread, 0) < seconds / 20
            self.profile[calling, idle, _stack(here if calling else frame)] += seconds
        self._since = monotonic()


def _processor_times() -> dict[int, float]:
    times = {}
    for thread in threading.enumerate():
        # Linux's id for the thread's clock. `pthread_getcpuclockid` may crash on a thread that has just ended.
        with contextlib.suppress(OSError):
            if thread.ident and thread.native_id:
                times[thread.ident] = clock_gettime(~thread.native_id << 3 | 6)
    return times


def _stack(frame: FrameType | None) -> tuple[Place, ...]:
    """Innermost first."""
    # Python looks for signals as a function starts. The time before that was its caller's.
    if frame and frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2] == _RESUME:
        frame = frame.f_back
    places = []
    while frame and frame.f_globals.get("__name__") != f"{__package__}.turns":
        places.append(Place(frame.f_code.co_filename, frame.f_code.co_firstlineno, frame.f_code.co_qualname))
        frame = frame.f_back
    return tuple(places)
