"""Runs ReLU in place, even on the caller's array."""

from minimal import cached_op as minimal

from . import sound

CAUGHT_BY = ["cached_op.inputs-are-only-read"]


class CachedOp(sound.CachedOp):
    operators = minimal.OPERATORS | {"Activation": lambda x, act_type: x.clip(0, out=x)}
