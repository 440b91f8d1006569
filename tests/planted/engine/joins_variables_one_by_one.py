"""A push takes the lock once per variable, so two can queue in opposite orders."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.races-lose-nothing"]
FAILS_BY = ["race"]


class Engine(plain.Engine):
    def push(self, fn, reads=(), writes=()):
        operation = self.describe(fn, reads, writes)
        with self.changed:
            self.require_open()
            self.pending.append(operation)
            operation.dispatched = True  # until it has joined them all
        for variable in operation.variables:
            with self.changed:
                variable.users.append(operation)
        with self.changed:
            operation.dispatched = False
            self.dispatch([operation])
