"""Leaving pops whichever scope is on top, even if it is another."""

from . import plain

CAPABILITIES = {"scopes.out_of_order"}
CAUGHT_BY = ["scopes.out-of-order-exit"]


class Scope(plain.Scope):
    def __exit__(self, kind, error, traceback):
        self.store.set(self.store.get()[:-1])


globals().update(plain.build(scope=Scope))
