"""A wait goes on when a holder is killed."""

from . import shared_map
from .shared_map import CAPABILITIES as CAPABILITIES

CAUGHT_BY = ["staging.kills-are-heard"]


class StagingMap(shared_map.StagingMap):
    def get(self):
        try:
            return super().get()
        except ConnectionError:
            return self.inner.get(timeout=3)
