"""Closing forgets to remove the slot."""

from . import mailboxes

CAUGHT_BY = ["segments.nothing-left"]


class Segment(mailboxes.Segment):
    def close(self):
        self.group.barrier()


Group = mailboxes.group_of(Segment)
