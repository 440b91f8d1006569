"""`storing()` hands out the buffer while others still have to read it."""

import contextlib

from . import mailboxes

CAUGHT_BY = ["segments.storing"]


class Segment(mailboxes.Segment):
    @contextlib.contextmanager
    def storing(self):
        yield self.own["data"]
        self.unsent = True


Group = mailboxes.group_of(Segment)
