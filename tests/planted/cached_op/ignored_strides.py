"""Reads the input in memory order, as a raw pointer would."""

from . import sound

CAUGHT_BY = ["cached_op.odd-arrays-are-not-misread"]


class CachedOp(sound.CachedOp):
    def __call__(self, **inputs):
        return super().__call__(**{name: x.ravel("K").reshape(x.shape) for name, x in inputs.items()})
