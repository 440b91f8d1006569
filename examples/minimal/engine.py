"""The core of the engine contract. One worker that runs everything in push order breaks no rule.

Try it: tensorbaton check --impl examples/minimal/engine.py
"""

import queue
import threading


class Engine:
    def __init__(self):
        self._functions = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def _work(self):
        while True:
            self._functions.get()()

    def variable(self):
        return object()

    def push(self, fn, reads=(), writes=()):
        self._functions.put(fn)

    def wait(self, variable):
        self.wait_all()

    def wait_all(self):
        reached = threading.Event()
        self.push(reached.set)
        reached.wait()
