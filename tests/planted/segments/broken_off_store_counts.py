"""A `storing()` block that raises still leaves a store."""

import contextlib

from . import mailboxes

CAPABILITIES = {"segments.validation"}
CAUGHT_BY = ["segments.broken-off-store-is-not-sent"]


class Segment(mailboxes.Segment):
    @contextlib.contextmanager
    def storing(self):
        self.wait_for_readers()
        self.unsent = True
        yield self.own["data"]


Group = mailboxes.group_of(Segment)
