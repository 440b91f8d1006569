"""A get that times out leaves its inbox, and a later put is handed over to nobody."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.timed-out-call-changes-nothing"]


class StagingMap(monitor_map.StagingMap):
    def withdraw(self, inbox):
        if inbox:
            super().withdraw(inbox)
