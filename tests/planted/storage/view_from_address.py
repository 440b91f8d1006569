"""A view is built on the bare address, so it does not keep the memory mapped."""

import types

import numpy as np

import tensorbaton as tb

CAPABILITIES = {"storage.views"}
CAUGHT_BY = ["storage.view-outlives-handle"]
FAILS_BY = ["crash"]


class SharedStorage(tb.SharedStorage):
    def view(self, shape, offset=0, strides=None):
        interface = super().view(shape, offset, strides).__array_interface__
        return np.asarray(types.SimpleNamespace(__array_interface__=interface))
