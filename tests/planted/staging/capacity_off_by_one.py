"""The test for a full queue has `>` for `>=`."""

from . import monitor_queue

CAUGHT_BY = ["staging.capacity-is-exact"]


class StagingMap(monitor_queue.StagingMap):
    def full(self):
        return len(self.entries) > self.capacity > 0
