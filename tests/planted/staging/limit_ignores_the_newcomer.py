"""A put waits only while the limit is already reached, whatever its own size."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.freed-memory-admits-all-that-fit"]


class StagingMap(monitor_map.StagingMap):
    def has_room(self, key, parts):
        return not self.used >= self.memory_limit > 0 and not len(self.complete) >= self.capacity > 0
