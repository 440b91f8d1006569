"""`wait_all` waits for a moment with nothing pending, which a busy engine never has."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.later-pushes-prolong-no-wait"]
FAILS_BY = ["hang"]


class Engine(plain.Engine):
    def wait_all(self, timeout=None):
        with self.changed:
            self.changed.wait_for(lambda: not self.pending, timeout)
        super().wait_all(timeout)
