"""A clear forgets the incomplete entries' bytes, but not the entries."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.clear-forgets-everything"]


class StagingMap(monitor_map.StagingMap):
    def clear(self):
        with self.changed:
            self.complete, self.used = {}, 0
            self.wake()
