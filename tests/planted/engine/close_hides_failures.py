"""`close` never looks at the failures."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.close-raises-failure"]


class Engine(plain.Engine):
    def report_at_close(self):
        pass
