"""Each component has a queue of its own, so the entries of two processes get mixed."""

import tensorbaton as tb

from . import shared_map
from .shared_map import CAPABILITIES as CAPABILITIES

CAUGHT_BY = ["staging.processes-lose-nothing"]


class StagingMap(shared_map.StagingMap):
    def __init__(self, dtypes, capacity=0, shared=False):
        super().__init__(dtypes, capacity, shared)
        self.queues = [tb.StagingMap([dtype], capacity=capacity, shared=shared) for dtype in dtypes]

    def put(self, key, values):
        for queue, value in zip(self.queues, values, strict=True):
            queue.put(key, [value])

    def get(self):
        keys, values = zip(*(queue.get() for queue in self.queues), strict=True)
        return keys[0], [value for (value,) in values]
