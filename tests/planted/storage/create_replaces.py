"""Create renames its file into place, over whatever has the name."""

import contextlib
import os

from minimal import storage as minimal

CAUGHT_BY = ["storage.second-create-spares-the-first", "storage.taken-name-raises"]


class SharedStorage(minimal.SharedStorage):
    @staticmethod
    def publish(draft, path):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        os.link(draft, path)
