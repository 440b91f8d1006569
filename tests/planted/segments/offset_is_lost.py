"""A partial message is sent as if it began at 0."""

from . import wrapped

CAUGHT_BY = ["segments.different-ranges", "segments.range-must-fit", "segments.partial-messages"]
CAPABILITIES = wrapped.CAPABILITIES


class Segment(wrapped.Segment):
    def store(self, array, offset=0, weight=1.0):
        self.inner.store(array, 0, weight)


Group = wrapped.group_of(Segment)
