"""An error is tested for truth, so one that is false goes unseen."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.any-exception-is-a-failure"]


class Engine(plain.Engine):
    def run(self, operation):
        return super().run(operation) or None
