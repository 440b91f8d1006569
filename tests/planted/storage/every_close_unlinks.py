"""Attachers remove the name on close too."""

import os

from minimal import storage as minimal

CAUGHT_BY = ["storage.attacher-close-keeps-name"]


class SharedStorage(minimal.SharedStorage):
    @classmethod
    def attach(cls, name, dtype):
        storage = super().attach(name, dtype)
        storage.give_up_name = lambda: cls.remove(cls.path_of(name), os.getpid())
        return storage
