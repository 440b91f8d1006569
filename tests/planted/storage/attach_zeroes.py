"""Attach shares the create path's initialisation, and wipes the data."""

from minimal import storage as minimal

CAUGHT_BY = ["storage.attach-sees-the-values"]


class SharedStorage(minimal.SharedStorage):
    @classmethod
    def attach(cls, name, dtype):
        storage = super().attach(name, dtype)
        storage.array[...] = 0
        return storage
