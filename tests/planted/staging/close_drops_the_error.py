"""The error given to a close is lost."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.close-passes-on-the-error"]


class StagingMap(monitor_map.StagingMap):
    def close(self, error=None):
        super().close()
