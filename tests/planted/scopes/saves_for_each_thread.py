"""A scope object keeps the earlier values in a stack for each thread, which that thread's tasks share."""

import threading

from . import plain

CAPABILITIES = {"scopes.reuse", "scopes.tasks"}
CAUGHT_BY = ["scopes.tasks-share-a-scope-object"]


class Scope(plain.Scope):
    def __init__(self, store, value):
        super().__init__(store, value)
        self.local = threading.local()

    def __enter__(self):
        vars(self.local).setdefault("saved", []).append(self.store.get())
        super().__enter__()

    def __exit__(self, kind, error, traceback):
        self.store.set(self.local.saved.pop())


globals().update(plain.build(scope=Scope))
