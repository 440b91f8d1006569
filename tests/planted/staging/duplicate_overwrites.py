"""A put of a key that is there replaces its entry."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.duplicate-put-loses-nothing"]


class StagingMap(monitor_map.StagingMap):
    def refuse_bad_put(self, key, parts):
        if key not in self.complete:
            super().refuse_bad_put(key, parts)
