"""A producer that exits takes its entries with it."""

from multiprocessing.util import Finalize

from . import shared_map
from .shared_map import CAPABILITIES as CAPABILITIES

CAUGHT_BY = ["staging.entries-outlive-their-producer"]
FAILS_BY = ["TimeoutError"]


class StagingMap(shared_map.StagingMap):
    timeout = 3

    def put(self, key, values):
        Finalize(None, self.inner.clear, exitpriority=0)
        super().put(key, values)
