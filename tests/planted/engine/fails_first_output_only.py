"""A failure is stored on the first written variable alone."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.failure-is-kept"]


class Engine(plain.Engine):
    def finish(self, operation, error):
        super().finish(operation, error)
        for variable in operation.writes[1:]:
            variable.error = None
