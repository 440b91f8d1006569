"""`from_array` names the storage first, and copies into it a moment later."""

import time

import tensorbaton as tb

CAPABILITIES = {"storage.atomic"}
CAUGHT_BY = ["storage.from-array-appears-whole"]


class SharedStorage(tb.SharedStorage):
    @classmethod
    def from_array(cls, array, name=None):
        storage = cls.create(array.shape, array.dtype, name)
        time.sleep(0.02)  # a window that an attach at full speed cannot miss
        storage.array[...] = array
        return storage
