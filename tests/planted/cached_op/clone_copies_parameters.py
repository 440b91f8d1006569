"""Gives each clone its own copy of the parameters."""

import copy

from . import sound

CAUGHT_BY = ["cached_op.clones-share-parameters"]
CAPABILITIES = {"cached_op.clone"}


class CachedOp(sound.CachedOp):
    def clone(self):
        other = super().clone()
        other.params = copy.deepcopy(self.params)
        return other
