"""A store keeps a reference, and copies only at the push."""

from minimal import segments as minimal

from . import mailboxes

CAUGHT_BY = ["segments.store-copies"]


class Segment(minimal.Segment):
    def store(self, array, weight=1.0):
        self.own = array if weight == 1 else array * weight
        self.unsent = True


Group = mailboxes.group_of(Segment)
