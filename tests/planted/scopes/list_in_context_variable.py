"""The context variable holds a list, which child tasks share with their creator."""

from . import plain

CAUGHT_BY = ["scopes.cancelled-task-leaves-nothing", "scopes.tasks-do-not-mix"]
FAILS_BY = ["race"]


class Store(plain.Store):
    def set(self, scopes):
        if self.get() == ():
            super().set([])
        self.get()[:] = scopes


globals().update(plain.build(store=Store))
