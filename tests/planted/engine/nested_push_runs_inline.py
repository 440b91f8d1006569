"""A push from a worker runs on the spot, ahead of the operation that made it."""

import threading

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.push-from-inside"]


class Engine(plain.Engine):
    def push(self, fn, reads=(), writes=()):
        if threading.current_thread() in self.workers:
            fn()
        else:
            super().push(fn, reads, writes)
