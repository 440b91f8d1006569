"""A get that times out leaves its key in the table of those that are waited for."""

from collections import defaultdict

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.calls-leave-nothing-behind"]
AWAITED = defaultdict(list)


class StagingMap(monitor_map.StagingMap):
    def get(self, key=None, indices=None, timeout=None):
        AWAITED[key].append(None)
        try:
            entry = super().get(key, indices, timeout)
        finally:
            AWAITED[key].pop()
        AWAITED.pop(key, None)
        return entry
