"""A file that is too short is mapped privately, so that it need not grow, and writes never reach it."""

import os

import numpy as np

import tensorbaton as tb

CAPABILITIES = {"storage.raw_file"}
CAUGHT_BY = ["storage.size-grows-mapped-file"]


class SharedStorage(tb.SharedStorage):
    @classmethod
    def map_file(cls, path, dtype, size=None, shared=True):
        if size is None or size * np.dtype(dtype).itemsize <= os.path.getsize(path):
            return super().map_file(path, dtype, size, shared)
        storage, old = cls.create(size, dtype), np.fromfile(path, dtype)
        storage.array[: old.size] = old
        return storage
