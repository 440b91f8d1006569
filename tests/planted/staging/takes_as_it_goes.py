"""A get removes components one by one, so one that fails half way has destroyed some."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.failed-get-takes-nothing", "staging.bad-indices-harm-nothing"]
FAILS_BY = ["ValueError"]


class StagingMap(monitor_map.StagingMap):
    def take(self, key, indices):
        take = super().take
        return [array for at in indices or range(len(self.dtypes)) for array in take(key, [at])]
