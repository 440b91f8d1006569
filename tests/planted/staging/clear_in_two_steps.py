"""`clear` reads the bytes to give back, and drops the entries in a second turn at the lock."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.races-lose-nothing"]
FAILS_BY = ["race"]


class StagingMap(monitor_map.StagingMap):
    def clear(self):
        with self.changed:
            freed = self.used
        with self.changed:
            self.complete, self.incomplete = {}, {}
            self.used -= freed
            self.wake()
