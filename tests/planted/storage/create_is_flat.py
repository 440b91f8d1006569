"""A new storage is flat, whatever shape was asked for."""

import numpy as np

import tensorbaton as tb

CAUGHT_BY = ["storage.create-gives-shape-and-dtype"]


class SharedStorage(tb.SharedStorage):
    @classmethod
    def create(cls, shape, dtype="float32", name=None):
        return super().create(int(np.prod(shape)), dtype, name)
