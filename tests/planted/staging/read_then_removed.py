"""A get lets go of the lock between reading the first entry and removing it."""

from . import monitor_queue

CAUGHT_BY = ["staging.races-lose-nothing"]
FAILS_BY = ["race"]


class StagingMap(monitor_queue.StagingMap):
    def get(self):
        with self.changed:
            self.wait_while(lambda: not self.entries)
            entry = self.entries[0]
        with self.changed:
            self.entries.popleft()
            self.wake()
        return entry
