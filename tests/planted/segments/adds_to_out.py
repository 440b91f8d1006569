"""`out` is added to, not overwritten."""

import numpy as np

from . import mailboxes

CAUGHT_BY = ["segments.reduce-into-out"]


class Segment(mailboxes.Segment):
    def reduce(self, out=None):
        count, offset, data = super().reduce()
        return count, offset, data if out is None else np.add(out, data, out=out)


Group = mailboxes.group_of(Segment)
