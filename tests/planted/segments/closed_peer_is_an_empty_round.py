"""A reduce whose sender has closed the segment returns as if it had no senders."""

import tensorbaton as tb

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.uneven-rounds-are-an-error"]


class Segment(wrapped.Segment):
    def reduce(self, *args, **options):
        try:
            return self.inner.reduce(*args, **options)
        except tb.PeerLost:
            return 0, 0, None


Group = wrapped.group_of(Segment)
