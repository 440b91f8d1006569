"""`wait` returns when the oldest write has finished, though more are queued."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.wait-covers-writes"]


class Engine(plain.Engine):
    def writers(self, variable):
        return super().writers(variable)[:1]
