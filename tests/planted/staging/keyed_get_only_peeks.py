"""A get by key reads its entry and forgets to remove it."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.entry-goes-to-one-get", "staging.races-lose-nothing"]
FAILS_BY = ["race"]


class StagingMap(monitor_map.StagingMap):
    def get(self, key=None, indices=None, timeout=None):
        if key is None:
            return super().get(key, indices, timeout)
        return key, self.peek(key, indices, timeout)
