"""What a get leaves of an entry goes to the young end."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.partial-get-keeps-the-age"]


class StagingMap(monitor_map.StagingMap):
    def take(self, key, indices):
        self.complete[key] = self.complete.pop(key)
        return super().take(key, indices)
