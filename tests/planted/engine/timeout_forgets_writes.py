"""A wait that times out marks what it waited for as done."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.timeout-changes-nothing"]


class Engine(plain.Engine):
    def block(self, operations, timeout):
        try:
            super().block(operations, timeout)
        finally:
            for operation in operations:
                operation.done = True
