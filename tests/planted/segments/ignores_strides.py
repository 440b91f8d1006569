"""A store copies raw memory from the start of the array."""

import numpy as np

from minimal import segments as minimal

from . import mailboxes

CAUGHT_BY = ["segments.strided-store"]


class Segment(minimal.Segment):
    def store(self, array, weight=1.0):
        super().store(np.lib.stride_tricks.as_strided(array, strides=(array.itemsize,)), weight)


Group = mailboxes.group_of(Segment)
