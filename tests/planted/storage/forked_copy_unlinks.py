"""A forked copy of the creator's handle believes that it owns the name."""

import os

from minimal import storage as minimal

CAUGHT_BY = ["storage.forked-drop-keeps-name"]


class SharedStorage(minimal.SharedStorage):
    @staticmethod
    def remove(path, creator):
        minimal.SharedStorage.remove(path, os.getpid())
