"""The divisor is added up when the senders have been released, so it may hold the next round's weights."""

import numpy as np

from . import mailboxes

CAPABILITIES = {"segments.weighted_mean"}
CAUGHT_BY = ["segments.races-lose-nothing"]
FAILS_BY = ["race"]


class Segment(mailboxes.Segment):
    """The last element of a message is its weight."""

    def __init__(self, group, number, size, dtype):
        super().__init__(group, number, size + 1, dtype)

    def store(self, array, weight=1.0):
        super().store(np.append(array, array.dtype.type(1)), weight)

    def reduce(self):
        count, offset, mean = super().reduce()
        weights = sum(slot["data"][-1] for slot in self.slots)
        return count, offset, mean[:-1] * self.group.size / weights


Group = mailboxes.group_of(Segment)
