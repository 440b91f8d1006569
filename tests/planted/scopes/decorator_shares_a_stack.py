"""A decorator keeps the earlier values on one stack, for all the threads that call its function."""

import contextlib

from . import plain

CAPABILITIES = {"scopes.decorator"}
CAUGHT_BY = ["scopes.decorates-functions"]


class Scope(plain.Scope, contextlib.ContextDecorator):
    saved = ()

    def __enter__(self):
        self.saved = [*self.saved, self.store.get()]
        super().__enter__()

    def __exit__(self, kind, error, traceback):
        self.store.set(self.saved.pop())


globals().update(plain.build(scope=Scope))
