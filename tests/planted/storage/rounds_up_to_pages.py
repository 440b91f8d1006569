"""The file is rounded up to whole pages, which attachers take for elements."""

import numpy as np

from minimal import storage as minimal

CAUGHT_BY = ["storage.attach-is-flat-and-exact", "storage.no-size-is-empty-or-refused"]


class SharedStorage(minimal.SharedStorage):
    @classmethod
    def create(cls, shape, dtype="float32", name=None):
        count, per_page = np.prod(shape), 4096 // np.dtype(dtype).itemsize
        storage = super().create(max(1, -(-count // per_page)) * per_page, dtype, name)
        storage.array = storage.array[:count].reshape(shape)
        return storage
