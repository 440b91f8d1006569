"""A store to another range replaces one that was never pushed."""

from . import wrapped

CAUGHT_BY = ["segments.unpushed-store-is-kept"]
CAPABILITIES = wrapped.CAPABILITIES


class Segment(wrapped.Segment):
    def store(self, array, offset=0, weight=1.0):
        self.inner._stored = None
        self.inner.store(array, offset, weight)


Group = wrapped.group_of(Segment)
