"""A push after close is accepted."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.push-after-close"]


class Engine(plain.Engine):
    def require_open(self):
        pass
