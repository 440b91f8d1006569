"""The lowest ticket has its turn, and tickets have 16 bits."""

from . import plain

CAUGHT_BY = ["engine.long-use-changes-nothing"]
FAILS_BY = ["race"]


class Engine(plain.Engine):
    pushes = 0

    def __init__(self, workers=4):
        super().__init__(1)

    def enqueue(self, operation):
        self.pushes = operation.ticket = (self.pushes + 1) % 65_536
        super().enqueue(operation)

    def has_turn(self, operation, variable):
        return min(variable.users, key=lambda one: one.ticket) is operation
