"""An entry stops counting when its first component leaves."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.last-part-frees-the-place"]


class StagingMap(monitor_map.StagingMap):
    def has_room(self, key, parts):
        whole = sum(len(entry) == len(self.dtypes) for entry in self.complete.values())
        return whole < self.capacity or super().has_room(key, parts)
