"""A failure that a wait has raised comes out of close again."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.close-after-report"]
FAILS_BY = ["ExceptionGroup"]


class Engine(plain.Engine):
    def report(self, error):
        if error:
            raise error
