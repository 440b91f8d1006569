"""A peek returns the entry's own arrays."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.peek-changes-nothing"]


class StagingMap(monitor_map.StagingMap):
    def peek(self, key, indices=None, timeout=None):
        with self.changed:
            self.wait_for(lambda: self.may_read(key), timeout)
            return list(self.read(key, indices).values())
