"""A write looks back over a fixed number of earlier operations, and so misses an old, slow read."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.many-dependencies"]


class Engine(plain.Engine):
    def enqueue(self, operation):
        operation.recent = {}
        for variable in operation.variables:
            operation.recent[variable] = getattr(variable, "recent", [])
            variable.recent = [*operation.recent[variable][-63:], operation]
        super().enqueue(operation)

    def ahead(self, operation, variable):
        return [other for other in operation.recent[variable] if not other.done]

    def has_turn(self, operation, variable):
        if variable in operation.writes:
            return not self.ahead(operation, variable)
        return super().has_turn(operation, variable)
