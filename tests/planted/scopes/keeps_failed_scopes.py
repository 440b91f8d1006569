"""A scope that an exception ends stays in a table of open ones."""

from . import plain

CAUGHT_BY = ["scopes.leave-nothing-behind"]
OPEN = set()


class Scope(plain.Scope):
    def __enter__(self):
        OPEN.add(self)
        super().__enter__()

    def __exit__(self, kind, error, traceback):
        super().__exit__(kind, error, traceback)
        if kind is None:
            OPEN.discard(self)


globals().update(plain.build(scope=Scope))
