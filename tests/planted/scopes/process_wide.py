"""One stack serves every thread."""

from . import plain

CAUGHT_BY = ["scopes.new-thread-starts-empty", "scopes.four-threads"]


class Store:
    scopes = ()

    def get(self):
        return self.scopes

    def set(self, scopes):
        self.scopes = scopes


globals().update(plain.build(store=Store))
