"""Weights count only in the default kind of average."""

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.settings-combine"]


class Segment(wrapped.Segment):
    def store(self, array, offset=0, weight=1.0):
        self.inner.store(array, offset, weight if self.info.reduce == "avg_all" else float(weight > 0))


Group = wrapped.group_of(Segment)
