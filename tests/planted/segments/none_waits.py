"""`none` is taken for `notify`."""

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.none-never-waits"]
FAILS_BY = ["hang"]


class Group(wrapped.Group):
    def add_segment(self, number, size, **settings):
        return super().add_segment(number, size, **settings | {"sync": "notify"})
