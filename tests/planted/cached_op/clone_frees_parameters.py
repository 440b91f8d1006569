"""Frees the parameters when the op that loaded them goes, though its clones still use them."""

from . import sound

CAUGHT_BY = ["cached_op.clone-computes-the-same"]
FAILS_BY = ["KeyError"]
CAPABILITIES = {"cached_op.clone"}


class CachedOp(sound.CachedOp):
    owner = True

    def clone(self):
        other = super().clone()
        other.owner = False
        return other

    def __del__(self):
        if self.owner:
            self.params.clear()
