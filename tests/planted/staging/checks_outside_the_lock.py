"""A call decides to wait before it takes the lock, and misses a wake-up that comes in between."""

from . import monitor_queue

CAUGHT_BY = ["staging.races-lose-nothing"]
FAILS_BY = ["race"]


class StagingMap(monitor_queue.StagingMap):
    def sleep_while(self, blocked):
        while blocked():
            with self.changed:
                self.changed.wait()

    def put(self, key, values):
        self.sleep_while(self.full)
        super().put(key, values)

    def get(self):
        self.sleep_while(lambda: not self.entries)
        return super().get()
