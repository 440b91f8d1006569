"""Keeps workspaces in a table by op, which keeps every op alive."""

from . import sound

CAUGHT_BY = ["cached_op.dropped-ops-are-freed"]

WORKSPACES = {}


class CachedOp(sound.CachedOp):
    def __call__(self, data):
        WORKSPACES[self] = data.copy()
        return super().__call__(data=data)
