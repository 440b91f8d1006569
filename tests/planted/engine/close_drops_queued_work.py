"""`close` waits for what is running, and abandons what is queued behind it."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.close-drains"]


class Engine(plain.Engine):
    def drain(self):
        self.pending = [operation for operation in self.pending if operation.dispatched]
        for operation in self.pending:
            for variable in operation.variables:
                variable.users[:] = [other for other in variable.users if other.dispatched]
        super().drain()
