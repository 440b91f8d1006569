"""Copies the op as it is, so a clone made during a call is busy for good."""

import threading

from . import sound

CAUGHT_BY = ["cached_op.cloning-races-calls"]
FAILS_BY = ["race"]
CAPABILITIES = {"cached_op.clone"}


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.busy, self.changed = False, threading.Condition()

    def __call__(self, **inputs):
        with self.changed:
            self.changed.wait_for(lambda: not self.busy)
            self.busy = True
        try:
            return super().__call__(**inputs)
        finally:
            with self.changed:
                self.busy = False
                self.changed.notify_all()
