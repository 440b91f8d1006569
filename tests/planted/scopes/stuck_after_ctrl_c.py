"""Clean-up sits under `except Exception`, which Ctrl-C passes by."""

from . import plain

CAUGHT_BY = ["scopes.exceptions-pass-through"]


class Scope(plain.Scope):
    def __exit__(self, kind, error, traceback):
        if error is None or isinstance(error, Exception):
            super().__exit__(kind, error, traceback)


globals().update(plain.build(scope=Scope))
