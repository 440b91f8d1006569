"""The ranks to read from are a mask of 8 bits."""

from . import mailboxes

CAUGHT_BY = ["segments.many-ranks"]


class Segment(mailboxes.Segment):
    def add_message(self, total, sender):
        if (1 << sender) & 0xFF:
            super().add_message(total, sender)


Group = mailboxes.group_of(Segment)
