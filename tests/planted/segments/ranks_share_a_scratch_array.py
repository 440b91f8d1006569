"""All segments of one size add in one array, which ranks in one process therefore share."""

import functools

import numpy as np

from . import locked, mailboxes

CAPABILITIES = locked.CAPABILITIES
CAUGHT_BY = ["segments.ranks-in-threads-lose-nothing"]
FAILS_BY = ["race"]

scratch = functools.cache(np.empty)


class Segment(mailboxes.Segment):
    def reduce(self, out=None):
        for sender in self.others:
            self.wait_for_sender(sender)
        total = scratch(self.own["data"].size, self.own["data"].dtype)
        total[:] = self.own["data"]
        for sender in self.others:
            self.add_message(total, sender)
        return len(self.others), 0, np.divide(total, self.group.size, out=out)


Group = mailboxes.group_of(Segment)
