"""Which of the threads that a schedule leaves behind must be kept.

The worker of a module's pool must: the pool counts on it in the next schedule. The daemon of an object that the
test made and dropped must not, or each schedule would add another.
"""

import gc
import sys
import threading
from collections import Counter
from collections.abc import Hashable, Iterable
from concurrent.futures import thread as thread_pool
from types import FrameType
from typing import Any

from .runs import Failure
from .scheduler import Scheduler
from .threads import Managed, managed

_MOST_KEPT = 64  # from one origin; more means a registry that holds every instance


def is_pool_worker(thread: Managed) -> bool:
    return thread.thread in thread_pool._threads_queues


def is_idle_worker(thread: Managed) -> bool:
    queue: Any = thread_pool._threads_queues.get(thread.thread)
    return queue is not None and queue.empty() and thread.wait is not None and thread.wait.target is queue


class Leftovers:
    def __init__(self, roots: Iterable[object]) -> None:
        self._roots = list(roots)
        self._schedules: Counter[Hashable] = Counter()  # how many have started a thread from each origin
        self._latest: set[Hashable] = set()
        self._owned: dict[Hashable, bool] = {}

    def count(self, origins: set[Hashable]) -> None:
        self._schedules.update(origins)
        self._latest = origins

    def may_be_replaced(self, thread: Managed) -> bool:
        """A daemon that the last schedule was the first to start. The next will show whether each starts its own."""
        first = thread.origin in self._latest and self._schedules[thread.origin] == 1
        return first and thread.thread.daemon and not is_pool_worker(thread)

    def owned(self, threads: list[Managed]) -> list[Managed]:
        """Those that a module or one of the roots still refers to. The heap is walked once for each origin."""
        if unknown := [thread for thread in threads if thread.origin not in self._owned]:
            reachable = self._reachable()
            for thread in unknown:
                found = id(thread.thread) in reachable
                self._owned[thread.origin] = self._owned.get(thread.origin, False) or found
        return [thread for thread in threads if self._owned[thread.origin]]

    def unwanted(self, threads: list[Managed]) -> list[Managed]:
        # A daemon that only one schedule has started may be one that is started once, on first use.
        doubtful = [
            thread
            for thread in threads
            if self._schedules[thread.origin] > 1
            or (self._schedules[thread.origin] and not thread.thread.daemon and not is_pool_worker(thread))
        ]
        kept: Counter[Hashable] = Counter()
        for thread in reversed(self.owned(doubtful)):
            kept[thread.origin] += 1
            if kept[thread.origin] <= _MOST_KEPT:
                doubtful.remove(thread)
        return doubtful

    def _reachable(self) -> set[int]:
        registries = (threading._active, managed, thread_pool._threads_queues)  # type: ignore[attr-defined]
        seen = set(map(id, registries))
        frontier: list[object] = [sys.modules, *self._roots]
        while frontier:
            found = {id(item): item for item in gc.get_referents(*frontier)}
            new = found.keys() - seen
            seen |= new
            frontier = [
                item
                for key in new
                if type(item := found[key]) not in (FrameType, Managed, Scheduler, Failure)
            ]
        return seen
