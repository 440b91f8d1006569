"""A wait tests its condition before it takes the lock."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.races-lose-nothing"]
FAILS_BY = ["race"]


class Engine(plain.Engine):
    def wait(self, variable, timeout=None):
        writers = self.writers(variable)
        while not all(operation.done for operation in writers):
            with self.changed:
                if not self.changed.wait(timeout):
                    raise TimeoutError
        with self.changed:
            self.report(variable.error)
