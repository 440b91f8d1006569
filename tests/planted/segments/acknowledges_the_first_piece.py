"""A long message is added in pieces, and the sender is released after the first."""

from . import mailboxes

CAUGHT_BY = ["segments.long-messages-race"]
FAILS_BY = ["race"]
PIECE = 2**19


class Segment(mailboxes.Segment):
    def add_message(self, total, sender):
        self.wait_for_sender(sender)
        for start in range(0, len(total), PIECE):
            total[start : start + PIECE] += self.slots[sender]["data"][start : start + PIECE]
            if not start:
                self.acknowledge(sender)


Group = mailboxes.group_of(Segment)
