"""A sum is taken as the average times the number of senders, whether or not all have pushed."""

from . import wrapped

CAUGHT_BY = ["segments.reduces-what-arrived"]
CAPABILITIES = wrapped.CAPABILITIES


class Segment(wrapped.Segment):
    def reduce(self, out=None):
        count, offset, data = self.inner.reduce(out)
        if count and self.info.reduce == "sum_received":
            data *= len(self.info.receive_from) / count
        return count, offset, data


Group = wrapped.group_of(Segment)
