"""Leaving by an exception closes collectively, as a normal exit does."""

from . import wrapped

CAUGHT_BY = ["segments.exception-never-waits"]
FAILS_BY = ["hang"]
CAPABILITIES = wrapped.CAPABILITIES


class Segment(wrapped.Segment):
    def __exit__(self, *error):
        self.inner.close()


Group = wrapped.group_of(Segment)
