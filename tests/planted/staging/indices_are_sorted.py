"""A put sorts its indices, and not its values."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.indices-in-any-order"]


class StagingMap(monitor_map.StagingMap):
    def parts(self, values, indices):
        return super().parts(values, indices and sorted(indices))
