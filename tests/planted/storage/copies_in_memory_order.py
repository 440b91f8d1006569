"""from_array copies the elements as they lie in memory, which scrambles a transposed array."""

from minimal import storage as minimal

CAUGHT_BY = ["storage.from-array-copies"]


class SharedStorage(minimal.SharedStorage):
    @classmethod
    def from_array(cls, array, name=None):
        storage = cls.create(array.shape, array.dtype, name)
        storage.array[...] = array.ravel("K").reshape(array.shape)
        return storage
