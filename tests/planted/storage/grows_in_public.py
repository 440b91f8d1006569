"""The file is published and then grown piece by piece, so an early attacher gets part of it."""

import os
import weakref

import numpy as np

from minimal import storage as minimal

CAUGHT_BY = ["storage.racing-threads-lose-nothing"]
FAILS_BY = ["race"]


class SharedStorage(minimal.SharedStorage):
    @classmethod
    def create(cls, shape, dtype="float32", name=None):
        name, nbytes = name or cls.new_name(), np.empty(shape, dtype).nbytes
        with open(cls.path_of(name), "x+b", buffering=0) as file:
            for start in range(0, nbytes, 16384):
                file.write(bytes(min(16384, nbytes - start)))
            storage = cls(name, cls.map(file, dtype).reshape(shape))
        storage.give_up_name = weakref.finalize(storage, cls.remove, cls.path_of(name), os.getpid())
        return storage
