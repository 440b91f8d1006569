"""Skips copying the input in when it is the same array object as last time."""

from . import sound

CAUGHT_BY = ["cached_op.input-buffer-may-be-reused"]


class CachedOp(sound.CachedOp):
    last = None, None

    def __call__(self, data):
        last = self.last
        if last[0] is not data:
            last = self.last = data, data.copy()
        return super().__call__(data=last[1])
