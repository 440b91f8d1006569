"""A close hides that another rank has begun one more round."""

import contextlib

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.uneven-rounds-are-an-error"]


class Segment(wrapped.Segment):
    def close(self):
        with contextlib.suppress(RuntimeError):
            self.inner.close()


Group = wrapped.group_of(Segment)
