"""Every segment averages over all ranks."""

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.reductions", "segments.nothing-received"]


class Group(wrapped.Group):
    def add_segment(self, number, size, **settings):
        return super().add_segment(number, size, **settings | {"reduce": "avg_all"})
