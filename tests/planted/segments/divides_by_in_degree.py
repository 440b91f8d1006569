"""An average divides by all the senders, not by those that have pushed."""

from . import wrapped

CAUGHT_BY = ["segments.used-once"]
CAPABILITIES = wrapped.CAPABILITIES


class Segment(wrapped.Segment):
    def reduce(self, out=None):
        count, offset, data = self.inner.reduce(out)
        if count:
            data *= (count + 1) / (len(self.info.receive_from) + 1)
        return count, offset, data


Group = wrapped.group_of(Segment)
