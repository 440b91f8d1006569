"""Attach never closes the descriptor that it mapped."""

import os

from minimal import storage as minimal

CAUGHT_BY = ["storage.close-frees-resources"]


class SharedStorage(minimal.SharedStorage):
    @classmethod
    def attach(cls, name, dtype):
        with open(os.open(cls.path_of(name), os.O_RDWR), "r+b", closefd=False) as file:
            return cls(name, cls.map(file, dtype))
