"""The result is written to `out.ravel()`, which is a copy if `out` has a stride."""

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.strided-out"]


class Segment(wrapped.Segment):
    def reduce(self, out=None):
        count, offset, _ = self.inner.reduce(out.ravel())
        return count, offset, out


Group = wrapped.group_of(Segment)
