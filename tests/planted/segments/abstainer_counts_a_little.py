"""A weight of 0 becomes a tiny one, so what an abstaining rank holds gets into the average."""

from . import wrapped

CAUGHT_BY = ["segments.weight-zero-abstains"]
CAPABILITIES = wrapped.CAPABILITIES


class Segment(wrapped.Segment):
    def store(self, array, offset=0, weight=1.0):
        self.inner.store(array, offset, weight or 1e-30)


Group = wrapped.group_of(Segment)
