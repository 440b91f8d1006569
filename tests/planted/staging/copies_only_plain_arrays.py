"""What `asarray` returns is taken for a copy unless it is the very array, though for a subclass it is a view."""

import numpy as np

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.any-array-is-copied"]


class StagingMap(monitor_map.StagingMap):
    def convert(self, position, value):
        copy, array = super().convert(position, value), np.asarray(value)
        return copy if array is value else array
