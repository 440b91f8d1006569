"""A get leaves its entry in an attribute, and reads it back after letting go of the lock."""

from . import monitor_queue

CAUGHT_BY = ["staging.races-lose-nothing"]
FAILS_BY = ["race"]


class StagingMap(monitor_queue.StagingMap):
    def get(self):
        self.latest = super().get()
        return self.latest
