"""Stores pass through float32."""

import numpy as np

from minimal import segments as minimal

from . import mailboxes

CAUGHT_BY = ["segments.float64"]


class Segment(minimal.Segment):
    def store(self, array, weight=1.0):
        super().store(array.astype(np.float32), weight)


Group = mailboxes.group_of(Segment)
