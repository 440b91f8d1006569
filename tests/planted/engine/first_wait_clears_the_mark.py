"""A failure is raised by one wait only."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.failure-reaches-every-wait"]


class Engine(plain.Engine):
    def wait(self, variable, timeout=None):
        with self.changed:
            self.block(self.writers(variable), timeout)
            error, variable.error = variable.error, None
            self.report(error)
