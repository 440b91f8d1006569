"""from_array creates the storage, name and all, and then copies into it."""

import tensorbaton as tb

CAPABILITIES = {"storage.atomic"}
CAUGHT_BY = ["storage.racing-threads-lose-nothing"]
FAILS_BY = ["race"]


class SharedStorage(tb.SharedStorage):
    @classmethod
    def from_array(cls, array, name=None):
        storage = cls.create(array.shape, array.dtype, name)
        storage.array[...] = array
        return storage
