"""Loads each parameter file once per process."""

from . import sound

CAUGHT_BY = ["cached_op.parameters-are-copied"]

LOADED = {}


class CachedOp(sound.CachedOp):
    def __init__(self, graph, params):
        super().__init__(graph, params)
        self.params = LOADED.setdefault(params, self.params)
