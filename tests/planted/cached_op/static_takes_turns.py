"""With static_alloc, guards one set of buffers with a lock, as MXNet does."""

import threading

from . import sound

CAUGHT_BY = ["cached_op.flags-do-not-serialise"]
CAPABILITIES = {"cached_op.static"}


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.buffers = threading.Semaphore(1 if self.static_alloc else 1000)

    def __call__(self, **inputs):
        with self.buffers:
            return super().__call__(**inputs)
