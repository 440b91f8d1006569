"""`__exit__` always returns true, as `return` in a generator's `finally` makes it."""

from . import plain

CAUGHT_BY = ["scopes.enter-and-leave", "scopes.exceptions-pass-through"]


class Scope(plain.Scope):
    def __exit__(self, kind, error, traceback):
        super().__exit__(kind, error, traceback)
        return True


globals().update(plain.build(scope=Scope))
