"""A write waits for the latest earlier operation alone, and forgets other readers."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.write-after-read"]


class Engine(plain.Engine):
    def enqueue(self, operation):
        operation.previous = {variable: variable.users[-1:] for variable in operation.writes}
        super().enqueue(operation)

    def has_turn(self, operation, variable):
        if variable in operation.writes:
            return all(other.done for other in operation.previous[variable])
        return super().has_turn(operation, variable)
