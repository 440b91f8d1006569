"""Entering builds the new stack and forgets to store it."""

from . import plain

CAUGHT_BY = ["scopes.enter-and-leave", "scopes.name-basic", "scopes.device-basic"]


class Scope(plain.Scope):
    def __enter__(self):
        return (*self.store.get(), self)

    def __exit__(self, kind, error, traceback):
        self.store.set(self.store.get()[:-1])


globals().update(plain.build(scope=Scope))
