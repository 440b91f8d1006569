"""An ordered map compares keys as unsigned numbers."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.smallest-key-first", "staging.sequences-match-the-model"]


class StagingMap(monitor_map.StagingMap):
    def find(self, key):
        if key is None and self.ordered and self.complete:
            return min(self.complete, key=lambda one: one % 2**64)
        return super().find(key)
