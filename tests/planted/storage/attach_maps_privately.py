"""Attach maps copy-on-write, so its writes stay in its own process."""

import mmap

import numpy as np

from minimal import storage as minimal

CAUGHT_BY = ["storage.writes-are-shared"]


class SharedStorage(minimal.SharedStorage):
    @classmethod
    def attach(cls, name, dtype):
        with open(cls.path_of(name), "rb") as file:
            return cls(name, np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), dtype))
