"""`sleep` and the clocks, as a steered thread sees them."""

import datetime
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from . import cpython
from .clock import SECOND, real_sleep
from .threads import SLEEP, Wait, current

_CLOCKS = {"monotonic": False, "perf_counter": False, "time": True}  # whether each is the wall clock
_CLOCK_IDS = {time.CLOCK_MONOTONIC: False, time.CLOCK_REALTIME: True}
_builtins = {
    name: (getattr(time, name), cpython.copy_of(getattr(time, name)))
    for stem in (*_CLOCKS, "clock_gettime")
    for name in (stem, f"{stem}_ns")
}
_builtin_sleep = time.sleep
_datetime = datetime.datetime
_real_now = vars(_datetime)["now"]
_real_utcnow = vars(_datetime)["utcnow"]


def _sleep(seconds: float) -> None:
    me = current()
    if (
        me is None
        or not (hasattr(seconds, "__index__") or isinstance(seconds, float))
        or not 0 <= seconds < 9e9
    ):
        real_sleep(seconds)
    elif seconds == 0:
        me.scheduler.point(me, "sleep", gives_way=True)
    else:
        me.scheduler.wait(me, Wait(SLEEP, bool, me.scheduler.clock.after(seconds)))


def _reader(name: str, real: Callable[..., float]) -> Callable[..., float]:
    in_nanoseconds, always_wall = name.endswith("_ns"), _CLOCKS.get(name.removesuffix("_ns"))

    def read(*clock_id: int) -> float:
        wall = _CLOCK_IDS.get(clock_id[0]) if clock_id else always_wall
        if (me := current()) is None or wall is None:
            return real(*clock_id)
        microseconds: int = me.scheduler.clock.read(wall)
        if not me.scheduler.tracing:
            me.scheduler.count_reading()
        return microseconds * 1000 if in_nanoseconds else microseconds / SECOND

    return read


def _now(cls: Any, tz: datetime.tzinfo | None = None) -> Any:
    return _real_now(cls, tz) if current() is None else cls.fromtimestamp(_builtins["time"][0](), tz)


def _utcnow(cls: Any) -> Any:
    return _real_utcnow(cls) if current() is None else _now(cls, datetime.UTC).replace(tzinfo=None)


def install(undo: ExitStack) -> None:
    cpython.redirect(undo, _builtin_sleep, _sleep)
    cpython.redirect(undo, os.sched_yield, lambda: _sleep(0))
    for name, (builtin, real) in _builtins.items():
        cpython.redirect(undo, builtin, _reader(name, real))
    cpython.replace(undo, _datetime, "now", classmethod(_now))
    cpython.replace(undo, _datetime, "utcnow", classmethod(_utcnow))
