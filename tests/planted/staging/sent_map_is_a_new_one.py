"""It is pickled as the arguments that made it, so a spawned child makes another."""

from . import shared_map
from .shared_map import CAPABILITIES as CAPABILITIES

CAUGHT_BY = ["staging.map-can-be-sent"]
FAILS_BY = ["TimeoutError"]


class StagingMap(shared_map.StagingMap):
    timeout = 3

    def __reduce__(self):
        return StagingMap, (self.dtypes, self.capacity, True)
