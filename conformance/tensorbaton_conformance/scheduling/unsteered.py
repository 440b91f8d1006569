"""Threads that outlive a search, such as the workers of a module's pool.

They were stopped inside one of our waits, so they finish that wait by polling. One that is still in it when the
next search begins is steered again.
"""

import _thread
import math
import os
from typing import Any

from .clock import SECOND, Clock, real_monotonic, real_sleep
from .threads import Managed, managed, real_acquire, real_release

_waiting: list[Managed] = []
_lock = _thread.allocate_lock()  # guards the list
_LONGEST_NAP = 0.02


def set_free(thread: Managed) -> None:
    thread.scheduler = None
    managed.pop(thread.ident, None)
    if not thread.polls:
        thread.polls = True
        real_release(thread.gate)
        # Once it has woken, an open gate can only mean that it has the turn in a later search.
        end = real_monotonic() + 10
        while not thread.gate.locked() and real_monotonic() < end:
            real_sleep(0.0001)
    real_acquire(_lock)
    if thread.polls and thread.wait is not None and thread.wait.deadline == math.inf:
        _waiting.append(thread)
    real_release(_lock)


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


def poll(me: Managed, clock: Clock) -> None:
    """Until the thread's wait is over, or a later search gives it the turn."""
    start, wait = real_monotonic(), me.wait
    end = start + (wait.deadline - clock.now) / SECOND if wait else start
    while True:
        real_acquire(_lock)
        if me.scheduler is None and (wait is None or wait.ready() or real_monotonic() >= end):
            me.polls = False
            if me in _waiting:
                _waiting.remove(me)
        real_release(_lock)
        if not me.polls:
            return
        if real_acquire(me.gate, True, min(_LONGEST_NAP, 0.0005 + (real_monotonic() - start) / 20)):
            me.polls = False
            return


def _forget_in_child() -> None:
    for thread in managed.values():
        thread.scheduler = None
    managed.clear()
    _waiting.clear()
    _lock._at_fork_reinit()  # type: ignore[attr-defined]


os.register_at_fork(after_in_child=_forget_in_child)
