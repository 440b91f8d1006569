"""Tells threads that work from threads that spin.

Time moves when nobody can run, so a thread that spins until a sleeper wakes would spin for ever. The clock
therefore speeds up while nothing advances, and a run in which nothing advances for very long is a livelock.
"""

import math
import operator
import sys
from typing import Any

from .clock import SECOND
from .cpython import slot
from .schedule import Conditions
from .threads import Managed
from .tracing import frames_from
from .watching import Watched

CHECK_EVERY = 128  # steps
_STEADY_LEAP = 8  # microseconds: about what that many steps take when nothing traces them
_LONGEST_LEAP = 60 * SECOND
_AFTER_THE_VERDICT = 20_000
_FINITE = {type(iter(example)) for example in (range(1), range(2**64), [0], (0,), reversed([0]))}


class Progress:
    def __init__(self, conditions: Conditions, watched: Watched) -> None:
        self._hurry_after, self._limit = conditions.hurry_after, conditions.livelock_after
        self._watched = watched
        self._loops: dict[Any, int] = {}  # the iterators of the `for` loops under way, and what each had left
        self._looked = self._rested = self._advanced = self._steps = 0
        self._level = 0

    @property
    def hurries(self) -> bool:
        return self._level > 0

    def advance(self, steps: int) -> None:
        self._advanced = steps
        self.rest(steps)

    def rest(self, steps: int) -> None:
        self._rested, self._level = steps, 0

    def shorten(self) -> None:
        self._limit, self._advanced = min(self._limit, _AFTER_THE_VERDICT), self._steps
        self._hurry_after = min(self._hurry_after, Conditions().hurry_after)

    def check(self, steps: int, threads: list[Managed]) -> int:
        """How far the clock moves for the steps since the last check."""
        self._steps = steps
        if steps - self._looked >= self._hurry_after:
            self._looked = steps
            before, self._loops = self._loops, self._loops_of(threads)
            if any(left < before.get(loop, 0) for loop, left in self._loops.items()):
                self.advance(steps)
            elif steps - self._rested >= self._hurry_after:
                self._level += 1
        return min(_STEADY_LEAP << 3 * min(self._level, 10), _LONGEST_LEAP)

    def is_lost(self, steps: int, threads: list[Managed]) -> bool:
        stale = steps - self._advanced
        if stale < self._limit:
            return False
        # A timeout that has been running all this while will change things when it runs out.
        waits = [thread.wait for thread in threads if thread.wait is not None]
        pending = any(wait.deadline < math.inf and steps - wait.since > self._limit / 2 for wait in waits)
        return not pending or stale > 20 * self._limit

    def _loops_of(self, threads: list[Managed]) -> dict[Any, int]:
        frames, loops = sys._current_frames(), {}
        for thread in threads:
            for frame in () if thread.away else frames_from(frames.get(thread.ident)):
                table = self._watched.tables.get(id(frame.f_code))
                for body, index in table.loops if table else ():
                    if frame.f_lasti in body and type(iterator := slot(frame, index)) in _FINITE:
                        loops[iterator] = operator.length_hint(iterator)
        return loops
