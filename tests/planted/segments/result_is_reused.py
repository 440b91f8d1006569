"""Every reduce returns the same array."""

from . import mailboxes

CAUGHT_BY = ["segments.results-are-kept"]


class Segment(mailboxes.Segment):
    result = None

    def reduce(self, out=None):
        count, offset, data = super().reduce(self.result if out is None else out)
        if out is None:
            self.result = data
        return count, offset, data


Group = mailboxes.group_of(Segment)
