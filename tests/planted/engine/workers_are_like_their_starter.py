"""A worker is a daemon if the thread that started it is one."""

import threading

from . import plain

CAPABILITIES = {"engine.clean_exit"}
CAUGHT_BY = ["engine.exit-treats-all-work-alike"]


class Engine(plain.Engine):
    def push(self, fn, reads=(), writes=()):
        super().push(fn, reads, writes)
        threading.Thread(target=self.wait_all).start()
