"""Gives a workspace back to its pool only when the call succeeds."""

import threading

from . import sound

CAUGHT_BY = ["cached_op.bad-call-leaves-op-usable"]
FAILS_BY = ["hang"]


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.free = threading.Semaphore(32)

    def __call__(self, **inputs):
        self.free.acquire()
        outputs = super().__call__(**inputs)
        self.free.release()
        return outputs
