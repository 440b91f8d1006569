"""Passes the file being loaded through a module-level variable."""

from . import sound

CAUGHT_BY = ["cached_op.racing-builds-are-right"]
FAILS_BY = ["race"]

LOADING = {}


class CachedOp(sound.CachedOp):
    def __init__(self, graph, params):
        LOADING["params"] = params
        super().__init__(graph, LOADING["params"])
