"""A put that can never fit waits for ever."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.oversized-put-raises"]
FAILS_BY = ["hang"]


class StagingMap(monitor_map.StagingMap):
    def refuse_bad_put(self, key, parts):
        super().refuse_bad_put(key, {} if self.weigh(parts) > self.memory_limit > 0 else parts)
