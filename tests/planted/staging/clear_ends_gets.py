"""A get that is woken by a clear takes that for the end of the data."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.waiters-survive-clear"]


class StagingMap(monitor_map.StagingMap):
    clears = 0

    def clear(self):
        self.clears += 1
        super().clear()

    def wait_for(self, ready, timeout):
        clears = self.clears
        super().wait_for(lambda: ready() or self.clears > clears, timeout)
