"""A get leaves the line when it times out, but not on Ctrl-C. The next put then wakes it in place of another."""

import threading

from . import monitor_map

CAPABILITIES = {"staging.timeout"}
CAUGHT_BY = ["staging.ctrl-c-consumes-nothing"]
FAILS_BY = ["hang"]


class StagingMap(monitor_map.StagingMap):
    def __init__(self, dtypes, capacity=0):
        super().__init__(dtypes, capacity=capacity)
        self.line = []

    def store(self, key, parts):
        super().store(key, parts)
        if self.line:
            self.line.pop(0).set()

    def get(self, timeout=None):
        with self.changed:
            if not self.complete:
                self.line.append(turn := threading.Event())
                try:
                    self.wait_for(turn.is_set, timeout)
                except Exception:
                    self.line.remove(turn)
                    raise
            return super().get(timeout=timeout)
