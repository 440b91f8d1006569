"""Locks the making of its plan, but shows the plan to other threads before it is whole."""

import threading

from . import sound

CAUGHT_BY = ["cached_op.racing-calls-are-right"]
FAILS_BY = ["race"]


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.unplanned, self.steps = self.steps, []
        self.planning = threading.Lock()

    def __call__(self, **inputs):
        if not self.steps:
            with self.planning:
                while self.unplanned:
                    self.steps.append(self.unplanned.pop(0))
        return super().__call__(**inputs)
