"""A store clears the buffer before it looks at its arguments."""

import contextlib

import numpy as np

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.failed-calls-change-nothing"]


class Segment(wrapped.Segment):
    last = None

    def store(self, array, offset=0, weight=1.0, *, timeout=None):
        if self.last:
            with contextlib.suppress(TimeoutError):
                self.inner.store(np.zeros(self.last[0]), self.last[1], timeout=0)
        self.inner.store(array, offset, weight, timeout=timeout)
        self.last = np.size(array), offset


class Group(wrapped.Group):
    segment_class = Segment
