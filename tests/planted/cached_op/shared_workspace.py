"""Keeps intermediate values on the op, where all threads write them."""

from . import sound

CAUGHT_BY = ["cached_op.concurrent-calls", "cached_op.full-model"]
FAILS_BY = ["race"]


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.values = {}

    def __call__(self, **inputs):
        self.values.update(self.params | inputs)
        return self.evaluate(self.values)
