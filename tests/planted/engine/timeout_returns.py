"""A wait whose time is up returns."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.waits-time-out"]


class Engine(plain.Engine):
    def block(self, operations, timeout):
        self.changed.wait_for(lambda: all(one.done for one in operations), timeout)
