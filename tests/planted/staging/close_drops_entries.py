"""Gets raise as soon as the map is closed, without draining it."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.close-lets-gets-drain", "staging.close-wakes-every-waiter"]
FAILS_BY = ["RuntimeError"]


class StagingMap(monitor_map.StagingMap):
    def may_read(self, key):
        if self.closed:
            raise self.error or RuntimeError("closed")
        return super().may_read(key)
