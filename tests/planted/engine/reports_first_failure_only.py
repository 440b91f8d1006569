"""`wait_all` raises the oldest failure and clears them all."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.no-failure-is-dropped"]


class Engine(plain.Engine):
    def report_oldest(self):
        errors, self.unreported = self.unreported, []
        if errors:
            raise errors[0]

    def report(self, error):
        if error in self.unreported:
            super().report(error)
