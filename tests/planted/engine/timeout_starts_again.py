"""Each wake-up starts a wait's time again."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.timeout-is-not-restarted"]
FAILS_BY = ["hang"]


class Engine(plain.Engine):
    def block(self, operations, timeout):
        while not all(one.done for one in operations):
            if not self.changed.wait(timeout and 20 * timeout):
                raise TimeoutError
