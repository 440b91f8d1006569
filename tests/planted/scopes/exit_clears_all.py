"""Leaving a scope goes back to no scope, not to the outer one."""

from . import plain

CAUGHT_BY = ["scopes.nesting"]


class Scope(plain.Scope):
    def __exit__(self, kind, error, traceback):
        self.store.set(())


globals().update(plain.build(scope=Scope))
