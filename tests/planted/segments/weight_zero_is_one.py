"""A weight of 0 is taken for no weight."""

from minimal import segments as minimal

from . import mailboxes

CAUGHT_BY = ["segments.weights"]


class Segment(minimal.Segment):
    def store(self, array, weight=None):
        super().store(array, weight or 1.0)


Group = mailboxes.group_of(Segment)
