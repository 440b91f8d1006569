"""A put calls `np.asarray` with the dtype, which rounds floats and does not copy."""

import numpy as np

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.numbers-are-not-mangled", "staging.put-copies"]


class StagingMap(monitor_map.StagingMap):
    def convert(self, position, value):
        return np.asarray(value, self.dtypes[position])
