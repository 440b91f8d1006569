"""Correct, if slow: one lock around every call, whatever the flags."""

import threading

from . import sound

CAPABILITIES = sound.CAPABILITIES


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.calling = threading.Lock()

    def __call__(self, **inputs):
        with self.calling:
            return super().__call__(**inputs)
