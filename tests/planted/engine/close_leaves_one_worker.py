"""Close sends all workers but one away before the queue is done."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.reads-overlap-while-closing"]
FAILS_BY = ["hang"]


class Engine(plain.Engine):
    def drain(self):
        for _ in self.workers[1:]:
            self.ready.put(None)
        super().drain()
