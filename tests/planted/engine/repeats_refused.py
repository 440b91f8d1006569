"""A variable that is listed twice trips an internal assertion."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.repeated-variables"]
FAILS_BY = ["AssertionError"]


class Engine(plain.Engine):
    def describe(self, fn, reads, writes):
        assert len(set(writes)) == len(writes)
        return super().describe(fn, reads, writes)
