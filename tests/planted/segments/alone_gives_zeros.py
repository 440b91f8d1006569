"""With nothing received, the result is left empty."""

import numpy as np

from minimal import segments as minimal

from . import mailboxes

CAUGHT_BY = ["segments.one-rank"]


class Segment(minimal.Segment):
    def reduce(self, out=None):
        return super().reduce(out) if self.group.others else (0, 0, np.zeros_like(self.own))


Group = mailboxes.group_of(Segment)
