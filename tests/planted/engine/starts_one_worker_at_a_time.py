"""Workers start on demand, but only one for each push or finish, however much became ready."""

import threading

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.reads-overlap"]
FAILS_BY = ["hang"]


class Engine(plain.Engine):
    def __init__(self, workers=4):
        super().__init__(0)
        self.most = workers

    def dispatch(self, operations):
        waiting = [operation for operation in operations if not operation.dispatched]
        super().dispatch(operations)
        if any(operation.dispatched for operation in waiting) and len(self.workers) < self.most:
            self.workers.append(threading.Thread(target=self.work, daemon=True))
            self.workers[-1].start()
