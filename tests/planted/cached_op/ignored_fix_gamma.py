"""Multiplies by gamma even where the graph fixes it at 1."""

from minimal import cached_op as minimal

from . import sound

CAUGHT_BY = ["cached_op.computes-the-graph"]


class CachedOp(sound.CachedOp):
    operators = minimal.OPERATORS | {
        "BatchNorm": lambda *arrays, eps, fix_gamma: minimal.batch_norm(*arrays, eps=eps, fix_gamma=False)
    }
