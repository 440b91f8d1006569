"""A barrier ignores the group's timeout."""

import math

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.every-wait-is-bounded"]
FAILS_BY = ["hang"]


class Group(wrapped.Group):
    def barrier(self):
        self.inner.barrier(timeout=math.inf)
