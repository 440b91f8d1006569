"""A peek that waits lets the put of its key past the bounds."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.handover-is-for-whole-gets"]


class StagingMap(monitor_map.StagingMap):
    peeked = None

    def peek(self, key, indices=None, timeout=None):
        self.peeked = key
        return super().peek(key, indices, timeout)

    def has_room(self, key, parts):
        return key == self.peeked or super().has_room(key, parts)
