"""A `deque` with `maxlen` stands in for waiting: it drops old entries, and an empty one gives `None`."""

from collections import deque

from . import monitor_queue

CAUGHT_BY = ["staging.get-waits-for-put", "staging.stress", "staging.no-capacity-is-no-bound"]
FAILS_BY = ["race", "TypeError"]


class StagingMap(monitor_queue.StagingMap):
    def __init__(self, dtypes, capacity=0):
        super().__init__(dtypes, capacity)
        self.entries = deque(maxlen=capacity or 16)

    def put(self, key, values):
        self.entries.append((key, values))

    def get(self):
        return self.entries.popleft() if self.entries else None
