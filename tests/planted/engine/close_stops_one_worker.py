"""`close` sends one stop signal, however many workers there are."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.close-leaves-no-thread"]


class Engine(plain.Engine):
    def stop_workers(self):
        self.ready.put(None)
