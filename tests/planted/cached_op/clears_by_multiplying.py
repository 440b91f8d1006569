"""A kept buffer is cleared by multiplying it with 0, which leaves a NaN there."""

import threading

import numpy as np

from . import sound

CAUGHT_BY = ["cached_op.nan-stays-in-its-call"]


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.local = threading.local()

    def __call__(self, data):
        buffer = vars(self.local).setdefault(str(data.shape), np.zeros_like(data))
        buffer *= 0
        buffer += data
        return super().__call__(data=buffer)
