"""A lock keeps threads from creating one name twice, and does nothing about processes."""

import os
import threading

from minimal import storage as minimal

CAUGHT_BY = ["storage.racing-processes-lose-nothing"]
FAILS_BY = ["race"]


_lock = threading.Lock()


class SharedStorage(minimal.SharedStorage):
    @staticmethod
    def publish(draft, path):
        with _lock:
            if os.path.exists(path):
                raise FileExistsError(path)
            os.link(draft, f"{draft}.copy")
            os.rename(f"{draft}.copy", path)
