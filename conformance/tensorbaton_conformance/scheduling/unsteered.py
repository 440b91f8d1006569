"""Threads that outlive a search, such as the workers of a module's pool.

They were stopped inside one of our waits, so they finish that wait by polling. One that is still in it when the
next search begins is steered again.
"""

import _thread
import math
import os
from typing import Any

from .clock import SECOND, Clock, real_monotonic, real_sleep
from .threads import Managed, Wait, managed, real_acquire, real_release

_waiting: list[Managed] = []
_lock = _thread.allocate_lock()  # guards the list
_LONGEST_NAP = 0.02


def set_free(thread: Managed) -> None:
    thread.scheduler = None
    managed.pop(thread.ident, None)
    if not thread.away:
        if thread.wait is not None and thread.wait.deadline == math.inf:
            real_acquire(_lock)
            _waiting.append(thread)
            real_release(_lock)
        real_release(thread.gate)


def idents() -> list[int]:
    return [thread.ident for thread in _waiting[:]]


def claim(scheduler: Any) -> list[Managed]:
    real_acquire(_lock)
    claimed = _waiting[:]
    _waiting.clear()
    for thread in claimed:
        thread.scheduler, managed[thread.ident] = scheduler, thread
    real_release(_lock)
    return claimed


def wait_unsteered(me: Managed, wait: Wait, clock: Clock) -> bool:
    start = real_monotonic()
    end = start + (wait.deadline - clock.now) / SECOND
    while True:
        real_acquire(_lock)
        scheduler = me.scheduler
        over = scheduler is None and (wait.ready() or real_monotonic() >= end)
        if over and me in _waiting:
            _waiting.remove(me)
        real_release(_lock)
        if scheduler is not None:
            scheduler.resume(me)
        if over or scheduler is not None:
            return bool(wait.ready())
        real_sleep(min(_LONGEST_NAP, 0.0005 + (real_monotonic() - start) / 20))


def _forget_in_child() -> None:
    for thread in managed.values():
        thread.scheduler = None
    managed.clear()
    _waiting.clear()
    _lock._at_fork_reinit()  # type: ignore[attr-defined]


os.register_at_fork(after_in_child=_forget_in_child)
