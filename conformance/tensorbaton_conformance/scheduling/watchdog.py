"""Passes the turn on when the running thread blocks somewhere that the scheduler cannot see."""

import _thread
import sys
from types import FrameType

from . import cpython
from .clock import real_monotonic
from .diagnosis import where
from .outside import is_asleep, processor_time
from .scheduler import Scheduler
from .threads import real_acquire, real_release
from .tracing import frames_from
from .watching import package_of

_start_thread = cpython.copy_of(_thread.start_new_thread)
_DEBUGGERS = {"bdb", "pdb", "_pydevd_bundle", "_pydevd_sys_monitoring", "pydevd"}

# Seconds.
_PERIOD, _ASLEEP = 0.02, 0.05
_PERIOD_ONCE_SEEN, _ASLEEP_ONCE_SEEN = 0.001, 0.002
_BUSY, _BUSY_ONCE_SEEN = 5.0, 0.05  # of processor time, without a step


class Watchdog:
    """On a bare thread, which `threading.enumerate` does not show to the test."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._stop, self._stopped = _thread.allocate_lock(), _thread.allocate_lock()
        self._seen: set[tuple[str, int]] = set()  # lines at which a thread has blocked before
        self._seen_busy: set[tuple[str, int]] = set()
        self._started = False

    def start(self) -> None:
        if not self._started:
            self._started = True
            real_acquire(self._stop)
            real_acquire(self._stopped)
            _start_thread(self._watch, ())

    def stop(self) -> None:
        if self._started:
            real_release(self._stop)
            real_acquire(self._stopped, True, 5.0)

    def _watch(self) -> None:
        scheduler = self._scheduler
        scheduler.outside.ours.add(_thread.get_native_id())
        state: object = None
        used_at_step = used_before = 0
        still_since = 0.0
        while not real_acquire(self._stop, True, _PERIOD_ONCE_SEEN if self._seen else _PERIOD):
            thread, steps = scheduler.running, scheduler.steps
            if thread is None or thread.inside or len(scheduler.threads) + len(scheduler.dormant) < 2:
                state = None
                continue
            native_id = thread.thread.native_id or 0
            # In this order: a thread that has waited long for a core, and only then for the GIL, has to run first.
            now, asleep, used = real_monotonic(), is_asleep(native_id), processor_time(native_id) or 0
            if state != (id(scheduler.run), thread, steps):
                state, used_at_step, still_since = (id(scheduler.run), thread, steps), used, real_monotonic()
            elif used != used_before or not asleep:
                still_since = real_monotonic()
            used_before = used
            busy, still = 0 if thread.unbroken else (used - used_at_step) / 1e9, now - still_since
            if busy < _BUSY_ONCE_SEEN and still < _ASLEEP_ONCE_SEEN:
                continue
            if (line := self._line(sys._current_frames().get(thread.ident))) is None:
                continue
            if still >= (_ASLEEP_ONCE_SEEN if line in self._seen else _ASLEEP):
                self._seen.add(line)
                what = "a call that blocks in compiled code"
            elif busy >= (_BUSY_ONCE_SEEN if line in self._seen_busy else _BUSY):
                self._seen_busy.add(line)
                what = "a long call of code that is not watched"
            else:
                continue
            scheduler.take_turn_from(thread, steps, f"{what}, at {where(*line)}", max(still, min(busy, 0.1)))
            state = None
        real_release(self._stopped)

    def _line(self, innermost: FrameType | None) -> tuple[str, int] | None:
        """None at a debugger's prompt, where the other threads must stay as they are."""
        stack = list(frames_from(innermost))
        if not stack or any(package_of(frame) in _DEBUGGERS for frame in stack):
            return None
        tables = self._scheduler.watched.tables
        frame = next((frame for frame in stack if tables.get(id(frame.f_code))), stack[0])
        return frame.f_code.co_filename, frame.f_lineno
