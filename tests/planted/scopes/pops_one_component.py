"""Entering pushes each part of a prefix with slashes, and leaving pops one."""

from . import plain

CAUGHT_BY = ["scopes.slash-in-prefix"]


class Scope(plain.Scope):
    def __enter__(self):
        parts = [plain.Scope(self.store, part) for part in self.value.split("/")]
        self.store.set((*self.store.get(), *parts))

    def __exit__(self, kind, error, traceback):
        self.store.set(self.store.get()[:-1])


globals().update(plain.build(scope=Scope))
