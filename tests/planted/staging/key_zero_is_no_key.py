"""`if not key` takes key 0 for a keyless get."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.get-by-key", "staging.keyed-get-waits-for-its-key"]


class StagingMap(monitor_map.StagingMap):
    def find(self, key):
        return super().find(key or None)
