"""A peek releases a place in the map, as a get does."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.keyed-get-makes-room"]


class StagingMap(monitor_map.StagingMap):
    def peek(self, key, indices=None, timeout=None):
        values = super().peek(key, indices, timeout)
        with self.changed:
            self.capacity += bool(self.capacity)
            self.wake()
        return values
