"""An array that is too long is cut to fit."""

from minimal import segments as minimal

from . import mailboxes

CAUGHT_BY = ["segments.no-truncation"]


class Segment(minimal.Segment):
    def store(self, array, weight=1.0):
        super().store(array[: len(self.own)], weight)


Group = mailboxes.group_of(Segment)
