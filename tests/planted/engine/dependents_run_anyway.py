"""Operations run on the result of a write that failed, and overwrite its error."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.failure-skips-dependents", "engine.raising-does-not-free-dependents"]


class Engine(plain.Engine):
    def inherited_error(self, operation):
        return None
