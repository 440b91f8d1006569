"""The version goes up before the data is in place."""

from . import mailboxes

CAUGHT_BY = ["segments.races-lose-nothing", "segments.long-messages-in-step"]
FAILS_BY = ["race"]


class Segment(mailboxes.Segment):
    def store(self, array, weight=1.0):
        self.pending = array * weight
        self.unsent = True

    def publish(self):
        self.wait_for_readers()
        super().publish()
        self.own["data"][:] = self.pending


Group = mailboxes.group_of(Segment)
