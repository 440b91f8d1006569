"""A wait that raises one failure counts all as reported."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.no-failure-is-dropped"]


class Engine(plain.Engine):
    def wait(self, variable, timeout=None):
        try:
            super().wait(variable, timeout)
        except KeyError:
            self.unreported.clear()
            raise
