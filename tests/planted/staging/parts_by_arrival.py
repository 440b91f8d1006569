"""Parts are placed in the order in which they arrive, not by their indices."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.parts-join"]


class StagingMap(monitor_map.StagingMap):
    def store(self, key, parts):
        super().store(key, parts)
        if key in self.complete:
            self.complete[key] = dict(enumerate(self.complete[key].values()))
