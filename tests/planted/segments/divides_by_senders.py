"""The average includes one's own array, but divides by the number of senders."""

from . import mailboxes

CAUGHT_BY = ["segments.one-round"]


class Segment(mailboxes.Segment):
    def reduce(self, out=None):
        count, offset, data = super().reduce(out)
        return count, offset, data * (self.group.size / max(count, 1))


Group = mailboxes.group_of(Segment)
