"""Create clears the memory after the name is visible, erasing an early attacher's write."""

from minimal import storage as minimal

CAUGHT_BY = ["storage.racing-threads-lose-nothing"]
FAILS_BY = ["race"]


class SharedStorage(minimal.SharedStorage):
    @classmethod
    def create(cls, shape, dtype="float32", name=None):
        storage = super().create(shape, dtype, name)
        storage.array[...] = 0
        return storage
