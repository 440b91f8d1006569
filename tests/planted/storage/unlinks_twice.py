"""Two layers of clean-up each remove the name, and the second may hit a newer storage."""

import os

from minimal import storage as minimal

CAUGHT_BY = ["storage.racing-threads-lose-nothing"]
FAILS_BY = ["race"]


class SharedStorage(minimal.SharedStorage):
    @staticmethod
    def remove(path, creator):
        if os.getpid() == creator:
            minimal.SharedStorage.remove(path, creator)
            minimal.SharedStorage.remove(path, creator)
