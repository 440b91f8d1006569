"""The creator's close empties the file, to give the memory back at once."""

import os

from minimal import storage as minimal

CAUGHT_BY = ["storage.memory-outlives-creator"]
FAILS_BY = ["crash"]


class SharedStorage(minimal.SharedStorage):
    @staticmethod
    def remove(path, creator):
        if os.getpid() == creator:
            os.truncate(path, 0)
            os.unlink(path)
