"""A woken call does not look again at what it waited for."""

from . import monitor_queue

CAUGHT_BY = [
    "staging.one-put-releases-one-get",
    "staging.one-get-admits-one-put",
    "staging.overtaken-waiter-waits-again",
]
FAILS_BY = ["race"]


class StagingMap(monitor_queue.StagingMap):
    def wait_while(self, blocked):
        if blocked():
            self.changed.wait()
