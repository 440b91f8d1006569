"""The earlier value is saved on the scope object, which a second use overwrites."""

from . import plain

CAPABILITIES = {"scopes.reuse"}
CAUGHT_BY = ["scopes.reuse"]


class Scope(plain.Scope):
    def __enter__(self):
        self.saved = self.store.get()
        super().__enter__()

    def __exit__(self, kind, error, traceback):
        self.store.set(self.saved)


globals().update(plain.build(scope=Scope))
