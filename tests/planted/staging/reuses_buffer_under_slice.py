"""A buffer is reused once the array that a get returned is gone, though a slice of it may live on."""

import weakref

import numpy as np

from . import shared_map
from .shared_map import CAPABILITIES as CAPABILITIES

CAUGHT_BY = ["staging.results-outlast-later-entries"]


class StagingMap(shared_map.StagingMap):
    def __init__(self, dtypes, capacity=0, shared=False):
        super().__init__(dtypes, capacity, shared)
        self.spare = []

    def get(self):
        key, (first, *others) = super().get()
        buffer = self.spare.pop() if self.spare else np.empty(2**21, np.uint8)
        array = buffer[: first.nbytes].view(first.dtype).reshape(first.shape)
        array[...] = first
        weakref.finalize(array, self.spare.append, buffer)
        return key, [array, *others]
