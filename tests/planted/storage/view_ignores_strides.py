"""A view's bounds are checked from its element count, not its strides."""

import numpy as np

import tensorbaton as tb

CAPABILITIES = {"storage.views"}
CAUGHT_BY = ["storage.view-stays-inside"]


class SharedStorage(tb.SharedStorage):
    def view(self, shape, offset=0, strides=None):
        dense = super().view(shape, offset)
        return np.lib.stride_tricks.as_strided(
            dense, strides=strides and [step * dense.itemsize for step in strides]
        )
