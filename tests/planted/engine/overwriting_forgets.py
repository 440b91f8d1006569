"""A plain write clears its variable's failure before anybody has seen it."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.overwriting-keeps-failure"]


class Engine(plain.Engine):
    def inherited_error(self, operation):
        for variable in operation.writes:
            if variable.error in self.unreported:
                self.unreported.remove(variable.error)
            variable.error = None
        return super().inherited_error(operation)
