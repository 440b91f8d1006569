"""A group's size leaves out the rank itself."""

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.group-attributes"]


class Group(wrapped.Group):
    @property
    def size(self):
        return self.inner.size - 1
