"""Which complete entry a keyless get takes from an ordered map."""

import heapq
from collections import deque
from collections.abc import Collection


class SmallestKey:
    """Finds the smallest of `live`, a collection that its owner keeps up to date.

    Keys mostly arrive in rising order, and those cost the same however many are held; the others go
    to a heap. Keys that have left are dropped when they reach the front or outnumber the live ones.
    """

    def __init__(self, live: Collection[int]) -> None:
        self._live = live
        self._rising: deque[int] = deque()
        self._others: list[int] = []

    def add(self, key: int) -> None:
        """Call this before the key joins `live`."""
        if len(self._rising) + len(self._others) > 2 * len(self._live) + 64:
            self.rebuild()
        if not self._rising or key >= self._rising[-1]:
            self._rising.append(key)
        else:
            heapq.heappush(self._others, key)

    def rebuild(self) -> None:
        self._rising, self._others = deque(sorted(self._live)), []

    def first(self) -> int:
        rising, others, live = self._rising, self._others, self._live
        while rising and rising[0] not in live:
            rising.popleft()
        while others and others[0] not in live:
            heapq.heappop(others)
        return others[0] if others and (not rising or others[0] < rising[0]) else rising[0]
