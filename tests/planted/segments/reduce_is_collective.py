"""A reduce waits for the other ranks' reduces of the same segment."""

import numpy as np

from . import wrapped

CAUGHT_BY = ["segments.reduce-in-any-order"]
FAILS_BY = ["hang"]
CAPABILITIES = wrapped.CAPABILITIES


class Segment(wrapped.Segment):
    def __init__(self, inner, group):
        super().__init__(inner, group)
        self.handshake = group.inner.add_segment(inner.info.number + 1000, 1)

    def reduce(self, out=None):
        if self.info.sync == "notify_ack":
            self.handshake.store(np.zeros(1))
            self.handshake.push()
            self.handshake.reduce()
        return self.inner.reduce(out)


Group = wrapped.group_of(Segment)
