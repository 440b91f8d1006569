"""Short floats are added in their own precision."""

import numpy as np

from . import wrapped

CAUGHT_BY = ["segments.short-floats"]
CAPABILITIES = wrapped.CAPABILITIES


class Group(wrapped.Group):
    def add_segment(self, number, size, **settings):
        segment = super().add_segment(number, size, **settings)
        segment.inner._combine = lambda terms, targets: np.divide(sum(terms.inputs), terms.divisor, *targets)
        return segment
