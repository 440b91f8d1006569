"""A thread copies the main thread's scopes when it first looks, and keeps them."""

import threading

from . import plain

CAUGHT_BY = ["scopes.pool-jobs-start-empty", "scopes.new-thread-starts-empty"]


class Store(plain.Store):
    of_main_thread = ()

    def get(self):
        if self.variable.get()[0] is not threading.current_thread():
            super().set(self.of_main_thread)
        return super().get()

    def set(self, scopes):
        super().set(scopes)
        if threading.current_thread() is threading.main_thread():
            self.of_main_thread = scopes


globals().update(plain.build(store=Store))
