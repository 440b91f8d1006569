"""The new stack passes through an attribute that all threads share."""

from . import plain

CAUGHT_BY = ["scopes.threads-do-not-mix"]
FAILS_BY = ["race"]


class Scope(plain.Scope):
    def __enter__(self):
        self.store.scratch = (*self.store.get(), self)
        self.store.set(self.store.scratch)


globals().update(plain.build(scope=Scope))
