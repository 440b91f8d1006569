"""Keeps a workspace for every shape it has ever seen."""

from . import sound

CAUGHT_BY = ["cached_op.memory-is-bounded-over-sizes"]


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.workspaces = {}

    def __call__(self, data):
        self.workspaces[data.shape] = data.copy()
        return super().__call__(data=data)
