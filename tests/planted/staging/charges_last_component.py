"""Only the last component of a put counts against the limit."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.every-component-is-charged"]


class StagingMap(monitor_map.StagingMap):
    def weigh(self, parts):
        return parts[max(parts)].nbytes if parts else 0
