"""Every operation stays on a list, and with it whatever its function captured."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.forgets-finished-work"]


class Engine(plain.Engine):
    def __init__(self, workers=4):
        super().__init__(workers)
        self.finished = []

    def finish(self, operation, error):
        super().finish(operation, error)
        self.finished.append(operation)
