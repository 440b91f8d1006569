"""Every get returns the same float32 buffers, filled anew."""

import numpy as np

from . import monitor_queue

CAUGHT_BY = ["staging.results-stay-intact", "staging.arrays-arrive-unchanged", "staging.put-then-get"]


class StagingMap(monitor_queue.StagingMap):
    def __init__(self, dtypes, capacity=0):
        super().__init__(dtypes, capacity)
        self.buffers = {}

    def get(self):
        key, values = super().get()
        buffers = [self.buffers.setdefault(value.shape, np.empty(value.shape, "float32")) for value in values]
        for buffer, value in zip(buffers, values, strict=True):
            buffer[...] = value
        return key, buffers
