"""An operation starts as soon as one of its variables is free."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.waits-on-every-variable", "engine.races-lose-nothing"]
FAILS_BY = ["race"]


class Engine(plain.Engine):
    def may_start(self, operation):
        turns = [self.has_turn(operation, variable) for variable in operation.variables]
        return any(turns) or not turns
