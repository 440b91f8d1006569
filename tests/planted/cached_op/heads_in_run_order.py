"""Returns outputs in the order they are computed."""

from . import sound

CAUGHT_BY = ["cached_op.one-output-per-head"]


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.heads = [name for name, _, _ in self.steps if name in self.heads]
