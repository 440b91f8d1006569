"""Leaves inputs bound between calls, so a misspelt one gives the outputs of the call before."""

import threading

from . import sound

CAUGHT_BY = ["cached_op.bad-call-leaves-op-usable"]


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.local = threading.local()

    def __call__(self, **inputs):
        bound = vars(self.local)
        bound.update(inputs)
        return super().__call__(**bound)
