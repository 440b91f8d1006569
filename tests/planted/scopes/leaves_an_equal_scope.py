"""An exit removes the innermost scope of the same value, which need not be its own."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["scopes.any-order-of-exits"]


class Scope(plain.Scope):
    def __exit__(self, kind, error, traceback):
        scopes = list(self.store.get())
        del scopes[-1 - [one.value for one in reversed(scopes)].index(self.value)]
        self.store.set(tuple(scopes))


globals().update(plain.build(scope=Scope))
