"""`notify` is taken for `none`."""

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.notify-waits-for-all"]


class Group(wrapped.Group):
    def add_segment(self, number, size, **settings):
        return super().add_segment(
            number, size, **settings | {"sync": "none"} if "sync" in settings else settings
        )
