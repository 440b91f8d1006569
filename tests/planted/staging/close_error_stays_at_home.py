"""Other processes learn that the map is closed, but not why."""

from . import shared_map
from .shared_map import CAPABILITIES as CAPABILITIES

CAUGHT_BY = ["staging.close-reaches-processes"]


class StagingMap(shared_map.StagingMap):
    def close(self, error=None):
        super().close()
