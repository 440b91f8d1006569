"""Whatever is not a ring is taken for `all`."""

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.send-lists", "segments.bad-arguments", "segments.info"]


class Group(wrapped.Group):
    def add_segment(self, number, size, topology="all", **settings):
        return super().add_segment(number, size, topology="ring" if topology == "ring" else "all", **settings)
