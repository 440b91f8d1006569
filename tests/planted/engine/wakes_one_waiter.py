"""`notify` in place of `notify_all`."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.every-waiter-wakes"]
FAILS_BY = ["hang"]


class Engine(plain.Engine):
    def wake(self):
        self.changed.notify()
