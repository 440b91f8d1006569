"""Closed files are kept for reuse, and are not cleared."""

from minimal import storage as minimal

CAUGHT_BY = ["storage.new-is-zeroed"]


class SharedStorage(minimal.SharedStorage):
    spare = None

    @classmethod
    def create(cls, shape, dtype="float32", name=None):
        storage = super().create(shape, dtype, name)
        if cls.spare is not None and cls.spare.shape == storage.array.shape:
            storage.array[...] = cls.spare
        return storage

    def close(self):
        SharedStorage.spare = self.array
        super().close()
