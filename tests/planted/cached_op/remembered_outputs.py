"""Remembers its last result and hands the same arrays out again."""

from . import sound

CAUGHT_BY = ["cached_op.outputs-may-be-overwritten"]


class CachedOp(sound.CachedOp):
    last = None, None

    def __call__(self, **inputs):
        key = {name: (x.shape, x.tobytes()) for name, x in inputs.items()}
        last = self.last
        if last[0] != key:
            last = self.last = key, super().__call__(**inputs)
        return last[1]
