"""A put looks whether the map is closed before it takes the lock."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.races-lose-nothing"]
FAILS_BY = ["race"]


class StagingMap(monitor_map.StagingMap):
    def put(self, key, values, indices=None, timeout=None):
        self.refuse_bad_put(key, {})
        parts = self.parts(values, indices)
        with self.changed:
            if not self.has_room(key, parts):
                return super().put(key, values, indices, timeout)
            self.store(key, parts)
            return self.wake()
