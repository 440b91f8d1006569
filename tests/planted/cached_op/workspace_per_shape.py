"""Keeps a workspace for every shape it has ever seen."""

import numpy as np

from . import sound

CAUGHT_BY = ["cached_op.memory-is-bounded-over-sizes"]


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.workspaces = {}

    def __call__(self, data):
        self.workspaces[data.shape] = np.ones(250_000, np.float32)
        return super().__call__(data=data)
