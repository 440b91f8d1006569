"""Keeps a workspace for every thread that has ever called."""

import threading

from . import sound

CAUGHT_BY = ["cached_op.memory-is-bounded-over-threads"]


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.workspaces = {}

    def __call__(self, data):
        self.workspaces[threading.current_thread()] = data.copy()
        return super().__call__(data=data)
