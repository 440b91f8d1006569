"""A hand-over fills the inbox of every get that waits for the key."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.handover-serves-one-get"]


class StagingMap(monitor_map.StagingMap):
    def hand_over(self, key, parts):
        while self.inbox_for(key, parts) is not None:
            super().hand_over(key, parts)
