"""After one failure every operation is skipped."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.failure-spares-the-rest"]
FAILS_BY = ["KeyError"]


class Engine(plain.Engine):
    def inherited_error(self, operation):
        return self.unreported[0] if self.unreported else super().inherited_error(operation)
