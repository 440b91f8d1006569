"""A rank that leaves by an exception tells nobody, so it is missed only when its process ends."""

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.rank-that-leaves-is-lost"]
FAILS_BY = ["hang"]


class Group(wrapped.Group):
    def __exit__(self, kind, *error):
        if kind is None:
            self.inner.close()
