"""The number of a push is kept in 16 bits, and compared for size."""

from . import mailboxes

CAUGHT_BY = ["segments.long-use-changes-nothing"]
FAILS_BY = ["hang"]


class Segment(mailboxes.Segment):
    def publish(self):
        self.version = (self.version + 1) % 65_536
        self.own["pushed"] = self.version


Group = mailboxes.group_of(Segment)
