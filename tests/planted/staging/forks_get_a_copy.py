"""The entries lie in ordinary memory, so a forked child works on a copy of them."""

from . import monitor_queue, shared_map
from .shared_map import CAPABILITIES as CAPABILITIES

CAUGHT_BY = ["staging.entries-cross-processes"]
FAILS_BY = ["hang"]


class StagingMap(shared_map.StagingMap):
    def __init__(self, dtypes, capacity=0, shared=False):
        super().__init__(dtypes, capacity, shared)
        self.inner = monitor_queue.StagingMap(dtypes, capacity)

    def get(self):
        return self.inner.get()
