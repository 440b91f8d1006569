"""Sizes are rounded up to a page before the ranks compare them."""

from . import wrapped

CAUGHT_BY = ["segments.disagreement"]
CAPABILITIES = wrapped.CAPABILITIES


class Group(wrapped.Group):
    def add_segment(self, number, size, **settings):
        return super().add_segment(number, -(-size // 1024) * 1024, **settings)
