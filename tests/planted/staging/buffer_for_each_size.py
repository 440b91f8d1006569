"""A buffer is kept for the next entry of just that size, however long that takes."""

from . import shared_map
from .shared_map import CAPABILITIES as CAPABILITIES

CAUGHT_BY = ["staging.shared-memory-is-given-back"]


class StagingMap(shared_map.StagingMap):
    def __init__(self, dtypes, capacity=0, shared=False):
        super().__init__(dtypes, capacity, shared)
        self.buffers = {}

    def get(self):
        key, values = super().get()
        self.buffers[values[0].nbytes] = values[0]
        return key, values
