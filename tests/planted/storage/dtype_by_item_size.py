"""Attach picks the dtype by item size, from a table without float16."""

import numpy as np

from minimal import storage as minimal

CAUGHT_BY = ["storage.every-dtype-is-shared"]


class SharedStorage(minimal.SharedStorage):
    @classmethod
    def attach(cls, name, dtype):
        return super().attach(name, "int16" if np.dtype(dtype) == np.float16 else dtype)
