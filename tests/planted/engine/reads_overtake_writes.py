"""A read waits only for a write that is running, as in a reader-preferring lock."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.read-after-write"]


class Engine(plain.Engine):
    def ahead(self, operation, variable):
        return [other for other in super().ahead(operation, variable) if other.dispatched]
