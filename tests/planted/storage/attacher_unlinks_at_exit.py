"""Every name that a process has seen is removed when it exits."""

import atexit
import os

from minimal import storage as minimal

CAUGHT_BY = ["storage.attacher-exit-keeps-name"]


class SharedStorage(minimal.SharedStorage):
    @classmethod
    def attach(cls, name, dtype):
        atexit.register(cls.remove, cls.path_of(name), os.getpid())
        return super().attach(name, dtype)
