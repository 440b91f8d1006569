"""The sender is released before its message has been added."""

from . import mailboxes

CAUGHT_BY = ["segments.races-lose-nothing"]
FAILS_BY = ["race"]


class Segment(mailboxes.Segment):
    def add_message(self, total, sender):
        self.wait_for_sender(sender)
        self.acknowledge(sender)
        total += self.slots[sender]["data"]


Group = mailboxes.group_of(Segment)
