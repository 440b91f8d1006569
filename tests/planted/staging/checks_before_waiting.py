"""A put looks for its key before it waits and not after."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.waiting-duplicates-lose-nothing"]


class StagingMap(monitor_map.StagingMap):
    def put(self, key, values, indices=None, timeout=None):
        parts = self.parts(values, indices)
        with self.changed:
            self.refuse_bad_put(key, parts)
            self.wait_for(lambda: self.has_room(key, parts) or self.closed, timeout)
            self.store(key, parts)
            self.wake()
