"""Writes exclude each other as under a mutex, but the newest waiting one goes first."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.write-after-write"]


class Engine(plain.Engine):
    def has_turn(self, operation, variable):
        if variable in operation.writes:
            return not any(other.dispatched for other in variable.users)
        return super().has_turn(operation, variable)

    def dispatch(self, operations):
        super().dispatch(operations[::-1])
