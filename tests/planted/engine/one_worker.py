"""It claims overlap, and has one worker."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.reads-overlap", "engine.unrelated-work-passes", "engine.races-match-the-model"]
FAILS_BY = ["hang"]


class Engine(plain.Engine):
    def __init__(self, workers=4):
        super().__init__(1)
