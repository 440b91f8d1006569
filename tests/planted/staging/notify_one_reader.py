"""A put wakes one waiter, which may be waiting for something else."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.every-kind-of-reader-wakes"]
FAILS_BY = ["hang"]


class StagingMap(monitor_map.StagingMap):
    def wake(self):
        self.changed.notify()
