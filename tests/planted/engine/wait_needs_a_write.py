"""`wait` looks up the last write without asking whether there is one."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.nothing-to-wait-for"]
FAILS_BY = ["IndexError"]


class Engine(plain.Engine):
    def writers(self, variable):
        return [super().writers(variable)[-1]]
