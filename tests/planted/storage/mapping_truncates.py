"""map_file sets the file's length to the size asked for, also when that is less."""

import os

import numpy as np

import tensorbaton as tb

CAPABILITIES = {"storage.raw_file"}
CAUGHT_BY = ["storage.mapping-never-loses-bytes"]


class SharedStorage(tb.SharedStorage):
    @classmethod
    def map_file(cls, path, dtype, size=None, shared=True):
        if shared and size is not None:
            os.truncate(path, size * np.dtype(dtype).itemsize)
        return super().map_file(path, dtype, size, shared)
