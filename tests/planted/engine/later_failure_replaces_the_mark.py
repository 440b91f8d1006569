"""A skipped operation gives all that it writes the first mark that it finds."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.first-failure-stays"]


class Engine(plain.Engine):
    def mark(self, variable, error):
        variable.error = error
