"""Once most keys in the heap are stale it is replaced by the live ones, which are then no heap."""

import heapq

from . import monitor_map

CAPABILITIES = {"staging.keyed", "staging.ordered"}
CAUGHT_BY = ["staging.order-outlasts-keyed-gets"]


class StagingMap(monitor_map.StagingMap):
    def __init__(self, dtypes, ordered=False):
        super().__init__(dtypes, ordered=ordered)
        self.heap = []

    def store(self, key, parts):
        super().store(key, parts)
        heapq.heappush(self.heap, key)

    def find(self, key):
        if len(self.heap) > 2 * len(self.complete) + 500:
            self.heap = list(self.complete)
        if key is not None or not (self.ordered and self.complete):
            return super().find(key)
        while self.heap[0] not in self.complete:
            heapq.heappop(self.heap)
        return self.heap[0]
