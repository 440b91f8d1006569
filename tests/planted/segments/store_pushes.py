"""A store is sent at once, also under `none`."""

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.survivors-carry-on"]


class Segment(wrapped.Segment):
    def store(self, array):
        self.inner.store(array)
        self.inner.push()


Group = wrapped.group_of(Segment)
