"""Close removes the name each time it is called."""

import functools
import os

from minimal import storage as minimal

CAUGHT_BY = ["storage.late-close-spares-successor"]


class SharedStorage(minimal.SharedStorage):
    @classmethod
    def create(cls, shape, dtype="float32", name=None):
        storage = super().create(shape, dtype, name)
        storage.give_up_name = functools.partial(cls.remove, cls.path_of(storage.name), os.getpid())
        return storage
