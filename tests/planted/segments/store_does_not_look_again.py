"""A store waits for the readers before it takes the lock, so another thread may push in between."""

from . import locked, mailboxes

CAPABILITIES = locked.CAPABILITIES
CAUGHT_BY = ["segments.threads-share-a-segment"]
FAILS_BY = ["race"]


class Segment(locked.Segment):
    def store(self, array, weight=1.0):
        with self.lock:
            self.wait_for_readers()
        with self.lock:
            self.own["data"] = array * weight
            self.unsent = True


Group = mailboxes.group_of(Segment)
