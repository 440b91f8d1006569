"""`wait_all` takes the failure off the list first, and then times out."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.timeout-keeps-failure"]


class Engine(plain.Engine):
    def wait_all(self, timeout=None):
        with self.changed:
            error = self.unreported.pop(0) if self.unreported else None
            self.block(list(self.pending), timeout)
            self.report(error)
            self.report_oldest()
