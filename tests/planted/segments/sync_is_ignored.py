"""Every segment waits for acknowledgements."""

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.push-is-one-sided"]
FAILS_BY = ["hang"]


class Group(wrapped.Group):
    def add_segment(self, number, size, **settings):
        return super().add_segment(number, size, **settings | {"sync": "notify_ack"})
