"""A store does not wait until the last message has been read."""

from . import mailboxes

CAUGHT_BY = ["segments.slow-reader"]


class Segment(mailboxes.Segment):
    def wait_for_readers(self):
        pass

    def acknowledge(self, sender):
        self.slots[sender]["read"][self.rank] += 1


Group = mailboxes.group_of(Segment)
