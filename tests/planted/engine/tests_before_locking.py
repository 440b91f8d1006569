"""`wait_all` sees that work is pending, and only then takes the lock and sleeps."""

from . import plain

CAUGHT_BY = ["engine.races-lose-nothing"]
FAILS_BY = ["race"]


class Engine(plain.Engine):
    def wait_all(self):
        while self.pending:
            with self.changed:
                self.changed.wait()
