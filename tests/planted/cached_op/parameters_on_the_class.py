"""Keeps parameters in one table for all ops."""

from . import sound

CAUGHT_BY = ["cached_op.ops-are-independent"]

TABLE = {}


class CachedOp(sound.CachedOp):
    def set_up(self):
        TABLE.update(self.params)
        self.params = TABLE
