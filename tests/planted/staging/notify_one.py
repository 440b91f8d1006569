"""Puts and gets share one condition, and `notify` wakes just one of them."""

from . import monitor_queue

CAUGHT_BY = ["staging.wake-ups-reach-the-right-side"]
FAILS_BY = ["hang"]


class StagingMap(monitor_queue.StagingMap):
    def wake(self):
        self.changed.notify()
