"""It starts a worker more than it was asked for."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.workers-are-a-bound"]


class Engine(plain.Engine):
    def __init__(self, workers=4):
        super().__init__(workers + 1)
