"""An array of another dtype is converted in silence."""

import numpy as np

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.wrong-dtype-is-refused"]


class StagingMap(monitor_map.StagingMap):
    def convert(self, position, value):
        return super().convert(position, np.asarray(value).astype(self.dtypes[position]))
