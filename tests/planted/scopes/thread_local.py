"""The stack is per thread, so the tasks of one thread share it."""

import threading

from . import plain

CAPABILITIES = {"scopes.tasks"}
CAUGHT_BY = [
    "scopes.task-scope-is-private",
    "scopes.tasks-do-not-mix",
    "scopes.cancelled-task-leaves-nothing",
    "scopes.task-starts-with-creators",
]
FAILS_BY = ["race"]


class Store(threading.local):
    def get(self):
        return getattr(self, "scopes", ())

    def set(self, scopes):
        self.scopes = scopes


globals().update(plain.build(store=Store))
