"""A scope is only left when its block ends normally."""

from . import plain

CAUGHT_BY = ["scopes.name-exception", "scopes.device-exception"]


class Scope(plain.Scope):
    def __exit__(self, kind, error, traceback):
        if error is None:
            super().__exit__(kind, error, traceback)


globals().update(plain.build(scope=Scope))
