"""`wait_all` takes an empty ready queue to mean that everything has finished."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.runs-what-is-pushed", "engine.wait-all-covers-all"]


class Engine(plain.Engine):
    def wait_all(self, timeout=None):
        with self.changed:
            self.block([operation for operation in self.pending if not operation.dispatched], timeout)
            self.report_oldest()
