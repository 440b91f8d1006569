"""The group's timeout never reaches its waits."""

from . import wrapped

CAUGHT_BY = ["segments.reduce-times-out"]
FAILS_BY = ["hang"]
CAPABILITIES = wrapped.CAPABILITIES


class Group(wrapped.Group):
    @classmethod
    def join(cls, name, rank, size, timeout=300):
        return super().join(name, rank, size)
