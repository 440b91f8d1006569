"""The loss of a rank is swallowed, and reduce returns what it has."""

import contextlib

import tensorbaton as tb

from . import wrapped

CAUGHT_BY = [
    "segments.killed-rank-with-a-child",
    "segments.killed-rank",
    "segments.killed-before-acknowledging",
]
CAPABILITIES = wrapped.CAPABILITIES


class Segment(wrapped.Segment):
    def store(self, array, **options):
        self.last = array
        with contextlib.suppress(tb.PeerLost):
            self.inner.store(array, **options)

    def reduce(self, out=None):
        try:
            return self.inner.reduce(out)
        except tb.PeerLost:
            return 0, 0, self.last


Group = wrapped.group_of(Segment)
