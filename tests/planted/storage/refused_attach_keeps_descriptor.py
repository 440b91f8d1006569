"""An attach whose dtype does not fit the file leaves the file open."""

import os

from minimal import storage as minimal

CAUGHT_BY = ["storage.close-frees-resources"]


class SharedStorage(minimal.SharedStorage):
    @classmethod
    def attach(cls, name, dtype):
        descriptor = os.open(cls.path_of(name), os.O_RDWR)
        storage = super().attach(name, dtype)
        os.close(descriptor)
        return storage
