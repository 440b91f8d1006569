"""Attach cleans up after a failed mapping as create would."""

import os

from minimal import storage as minimal

CAUGHT_BY = ["storage.failed-attach-changes-nothing"]


class SharedStorage(minimal.SharedStorage):
    @classmethod
    def attach(cls, name, dtype):
        try:
            return super().attach(name, dtype)
        except OSError:
            cls.remove(cls.path_of(name), os.getpid())
            raise
