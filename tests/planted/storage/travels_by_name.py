"""A storage is sent as its name alone, which nobody holds on the way."""

from multiprocessing.reduction import ForkingPickler

import tensorbaton as tb

CAPABILITIES = {"storage.transfer"}
CAUGHT_BY = ["storage.transfer-outlives-sender", "storage.transfer-outlives-handle"]
FAILS_BY = ["FileNotFoundError"]


class SharedStorage(tb.SharedStorage):
    @classmethod
    def reopen(cls, name, dtype, shape):
        storage = cls.attach(name, dtype)
        storage._array = storage.view(shape)
        return storage


ForkingPickler.register(SharedStorage, lambda one: (SharedStorage.reopen, (one.name, one.dtype, one.shape)))
