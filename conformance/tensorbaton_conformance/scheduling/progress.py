"""Tells threads that work from threads that spin.

Time moves when nobody can run, so a thread that spins until a sleeper wakes would spin for ever. The clock
therefore speeds up while nothing advances, and a run in which nothing advances for very long is a livelock.
"""

import gc
import math
import operator
import sys
from collections import deque
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from .clock import SECOND
from .cpython import slot
from .places import Table
from .schedule import Conditions
from .threads import Managed
from .tracing import frames_from
from .watching import Watched

CHECK_EVERY = 128  # steps
_COUNT_EVERY = 32 * CHECK_EVERY
_STEADY_LEAP = 8  # microseconds: about what that many steps take when nothing traces them
_LONGEST_LEAP = 60 * SECOND
_AFTER_THE_VERDICT = 20_000
_CONTAINERS = set(map(id, (list, dict, set, deque, bytearray)))  # by id, since a class may refuse `==`
_SHARED_BY_ALL = (type, ModuleType, FunctionType, FrameType, CodeType, Managed)
_FINITE = tuple(type(iter(example)) for example in (range(1), range(2**64), [0], (0,), reversed([0])))


class Progress:
    def __init__(self, conditions: Conditions, watched: Watched) -> None:
        self._hurry_after, self._limit = conditions.hurry_after, conditions.livelock_after
        self._watched = watched
        self._loops: dict[Any, int] = {}  # the iterators of the `for` loops under way, and what each had left
        self._looked = self._rested = self._advanced = self._steps = 0
        self._began = 0
        self._counted = -math.inf
        self._level = 0
        self._counts = conditions.counting_is_progress
        self._numbers: set[int] = set()  # that the threads have been seen to hold

    @property
    def hurries(self) -> bool:
        return self._level > 0

    def rest(self, steps: int) -> None:
        self._rested, self._level = steps, 0

    def advance(self, steps: int) -> None:
        self._advanced = self._began = steps
        self.rest(steps)

    def shorten(self) -> None:
        self._limit, self._advanced = min(self._limit, _AFTER_THE_VERDICT), self._steps
        self._counts, self._began = False, self._steps
        self._hurry_after = min(self._hurry_after, Conditions().hurry_after)

    def check(self, steps: int, threads: list[Managed]) -> int:
        """How far the clock moves for the steps since the last check."""
        self._steps = steps
        if steps - self._looked >= self._hurry_after:
            self._looked = steps
            before, self._loops = self._loops, self._loops_of(threads)
            if any(left < before.get(loop, 0) for loop, left in self._loops.items()):
                self._advanced = steps
                self.rest(steps)
            elif steps - self._rested >= self._hurry_after:
                self._level += 1
        return min(_STEADY_LEAP << 3 * min(self._level, 10), _LONGEST_LEAP)

    def is_lost(self, steps: int, threads: list[Managed]) -> bool:
        if steps - self._began > self._limit * (200 if self._counts else 20):
            return True  # an endless loop, with long `for` loops inside it
        stale = steps - self._advanced
        # A `while` loop that works its way through something leaves new numbers behind, where a spin does not.
        if self._counts and stale > self._limit / 2 and not steps % _COUNT_EVERY:
            numbers = self._numbers_of(threads)
            if numbers - self._numbers:
                self._counted = steps
            self._numbers |= numbers
        if stale < self._limit:
            return False
        # A timeout that has been running all this while will change things when it runs out.
        waits = [thread.wait for thread in threads if thread.wait is not None]
        pending = any(wait.deadline < math.inf and steps - wait.since > self._limit / 2 for wait in waits)
        return not (pending or steps - self._counted < self._limit / 8) or stale > 20 * self._limit

    def _frames(self, threads: list[Managed]) -> Iterator[tuple[FrameType, Table]]:
        frames = sys._current_frames()
        for thread in threads:
            for frame in () if thread.away else frames_from(frames.get(thread.ident)):
                if table := self._watched.tables.get(id(frame.f_code)):
                    yield frame, table

    def _loops_of(self, threads: list[Managed]) -> dict[Any, int]:
        return {
            iterator: operator.length_hint(iterator)
            for frame, table in self._frames(threads)
            for body, index in table.loops
            if frame.f_lasti in body and issubclass(type(iterator := slot(frame, index)), _FINITE)
        }

    def _numbers_of(self, threads: list[Managed]) -> set[int]:
        """The integers, and the lengths of the containers, within a few references of the threads' variables."""
        values = [
            slot(frame, index) for frame, table in self._frames(threads) for index in range(table.variables)
        ]
        numbers: set[int] = set()
        for _ in range(5):
            numbers.update(value for value in values if type(value) is int)
            numbers.update(len(value) for value in values if id(type(value)) in _CONTAINERS)
            inner = {
                id(value): value
                for value in values[:2000]
                if not issubclass(type(value), _SHARED_BY_ALL)
                and not (id(type(value)) in _CONTAINERS and len(value) > 50)
            }
            values = gc.get_referents(*inner.values())
        return numbers
