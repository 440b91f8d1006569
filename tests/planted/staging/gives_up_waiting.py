"""A wait has a hidden limit, after which the call goes ahead regardless."""

from . import monitor_queue

CAUGHT_BY = ["staging.waits-have-no-limit"]


class StagingMap(monitor_queue.StagingMap):
    def wait_while(self, blocked):
        self.changed.wait_for(lambda: not blocked(), timeout=0.5)
