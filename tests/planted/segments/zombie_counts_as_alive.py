"""A rank is taken to live for as long as its process id does."""

import os
import time

import tensorbaton as tb

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.killed-rank-is-a-zombie"]
FAILS_BY = ["hang"]


class Segment(wrapped.Segment):
    def reduce(self, out=None):
        try:
            return self.inner.reduce(out)
        except tb.PeerLost:
            if os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT):
                time.sleep(3600)
            raise


Group = wrapped.group_of(Segment)
