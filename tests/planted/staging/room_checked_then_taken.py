"""A put lets go of the lock between finding room and taking it."""

from . import monitor_queue

CAUGHT_BY = ["staging.races-match-the-model"]
FAILS_BY = ["race"]


class StagingMap(monitor_queue.StagingMap):
    def put(self, key, values):
        with self.changed:
            self.wait_while(self.full)
        with self.changed:
            self.entries.append((key, values))
            self.wake()
