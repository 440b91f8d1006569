"""`push` sees an open engine, which closes before the operation is queued."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.races-lose-nothing"]
FAILS_BY = ["race"]


class Engine(plain.Engine):
    def push(self, fn, reads=(), writes=()):
        self.require_open()
        operation = self.describe(fn, reads, writes)
        with self.changed:
            self.enqueue(operation)
