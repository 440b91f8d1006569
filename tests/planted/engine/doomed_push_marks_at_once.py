"""A push that reads a marked variable marks its outputs there and then, ahead of earlier work on them."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.failure-spares-earlier-work"]
FAILS_BY = ["KeyError"]


class Engine(plain.Engine):
    def enqueue(self, operation):
        for variable in operation.writes:
            variable.error = self.inherited_error(operation)
        super().enqueue(operation)

    def finish(self, operation, error):
        marks = [variable.error for variable in operation.writes]
        super().finish(operation, error)
        for variable, mark in zip(operation.writes, marks, strict=True):
            variable.error = mark or error
