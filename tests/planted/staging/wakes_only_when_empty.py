"""A put wakes a get only if the queue was empty, so the second put of a burst wakes nobody."""

from . import monitor_queue

CAUGHT_BY = ["staging.bursts-wake-every-waiter"]
FAILS_BY = ["hang"]


class StagingMap(monitor_queue.StagingMap):
    def put(self, key, values):
        with self.changed:
            self.wait_while(self.full)
            self.entries.append((key, values))
            if len(self.entries) == 1:
                self.changed.notify()

    def wake(self):
        if len(self.entries) == self.capacity - 1:
            self.changed.notify_all()
