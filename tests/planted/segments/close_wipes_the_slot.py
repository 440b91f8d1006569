"""Closing clears the slot before the others have read it."""

from . import mailboxes

CAUGHT_BY = ["segments.close-loses-nothing"]


class Segment(mailboxes.Segment):
    def close(self):
        self.own["data"][:] = 0
        super().close()


Group = mailboxes.group_of(Segment)
