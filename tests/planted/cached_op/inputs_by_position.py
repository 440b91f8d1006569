"""Binds inputs in the order of the keywords, whatever their names."""

from . import sound

CAUGHT_BY = ["cached_op.inputs-go-by-name"]


class CachedOp(sound.CachedOp):
    def __call__(self, **inputs):
        names = [name for name in ("data", "extra") if name in inputs]
        return super().__call__(**dict(zip(names, inputs.values(), strict=True)))
