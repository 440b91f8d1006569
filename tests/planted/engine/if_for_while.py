"""A wait takes any notification for its own."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.every-waiter-wakes"]


class Engine(plain.Engine):
    def wait(self, variable, timeout=None):
        with self.changed:
            if self.writers(variable) and not self.changed.wait(timeout):
                raise TimeoutError
            self.report(variable.error)
