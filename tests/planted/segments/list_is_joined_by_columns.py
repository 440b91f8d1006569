"""The arrays of a list are flattened in Fortran order."""

from . import wrapped

CAUGHT_BY = ["segments.exchange"]
CAPABILITIES = wrapped.CAPABILITIES


class Segment(wrapped.Segment):
    def exchange(self, array, out=None, weight=1.0):
        arrays = [each.T for each in array] if isinstance(array, list) else array
        return self.inner.exchange(arrays, out, weight)


Group = wrapped.group_of(Segment)
