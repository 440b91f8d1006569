"""A put and a get of one key wait side by side on a full map."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = [
    "staging.handover-in-either-order",
    "staging.handover-passes-the-memory-limit",
    "staging.reading-in-order-never-deadlocks",
]
FAILS_BY = ["hang"]


class StagingMap(monitor_map.StagingMap):
    def inbox_for(self, key, parts):
        return None
