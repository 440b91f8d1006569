"""The backlog is bounded, and what does not fit is lost without a word."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.contended-pushes", "engine.long-backlog"]


class Engine(plain.Engine):
    def enqueue(self, operation):
        if len(self.pending) < 16:
            super().enqueue(operation)
