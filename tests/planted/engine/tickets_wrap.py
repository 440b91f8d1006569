"""One worker runs the operation with the lowest ticket, and tickets have 16 bits."""

import itertools
import queue
import threading

CAUGHT_BY = ["engine.long-use-changes-nothing"]


class Engine:
    variable = object

    def __init__(self):
        self.queued, self.tickets = queue.PriorityQueue(), itertools.count()
        threading.Thread(target=self.work, daemon=True).start()

    def work(self):
        while True:
            self.queued.get()[1]()
            self.queued.task_done()

    def push(self, fn, reads, writes):
        self.queued.put((next(self.tickets) % 65_536, fn))

    def wait(self, variable):
        self.queued.join()

    def wait_all(self):
        self.queued.join()
