"""Reads the parameter file at the first call."""

from minimal import cached_op as minimal

from . import sound

CAUGHT_BY = ["cached_op.parameters-are-copied"]
FAILS_BY = ["FileNotFoundError"]


class CachedOp(sound.CachedOp):
    def __init__(self, graph, params):
        super().__init__(graph, params)
        self.path, self.params = params, None

    def __call__(self, **inputs):
        self.params = self.params or minimal.read_params(self.path)
        return super().__call__(**inputs)
