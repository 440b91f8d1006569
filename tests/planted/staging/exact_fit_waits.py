"""A put that would take the last byte waits."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.exact-fits-are-admitted", "staging.memory-is-counted-in-bytes"]
FAILS_BY = ["hang"]


class StagingMap(monitor_map.StagingMap):
    def has_room(self, key, parts):
        return super().has_room(key, parts) and self.used + self.weigh(parts) != self.memory_limit
