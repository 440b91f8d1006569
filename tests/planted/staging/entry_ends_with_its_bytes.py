"""An entry is dropped once it has no bytes left, though empty components have yet to be taken."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.empty-components-count"]


class StagingMap(monitor_map.StagingMap):
    def take(self, key, indices):
        arrays = super().take(key, indices)
        if not self.weigh(self.complete.get(key, {})):
            self.complete.pop(key, None)
        return arrays
