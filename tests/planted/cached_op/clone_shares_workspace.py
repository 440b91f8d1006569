"""Gives a clone its own lock, but the workspace of its original."""

import threading

from . import sound

CAUGHT_BY = ["cached_op.cloning-races-calls"]
FAILS_BY = ["race"]
CAPABILITIES = {"cached_op.clone"}


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.values, self.lock = {}, threading.Lock()

    def __call__(self, **inputs):
        with self.lock:
            self.values.update(self.params | inputs)
            return self.evaluate(self.values)

    def clone(self):
        other = super().clone()
        other.lock = threading.Lock()
        return other
