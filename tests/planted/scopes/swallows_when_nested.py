"""`__exit__` returns the stack that it restored, which is true when scopes are nested."""

from . import plain

CAUGHT_BY = ["scopes.exceptions-pass-through"]


class Scope(plain.Scope):
    def __exit__(self, kind, error, traceback):
        super().__exit__(kind, error, traceback)
        return self.store.get()


globals().update(plain.build(scope=Scope))
