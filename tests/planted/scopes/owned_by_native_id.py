"""Scopes belong to the kernel's id of a thread, which a fork changes."""

import threading

from . import plain

CAUGHT_BY = ["scopes.forked-child-keeps-scopes"]


class Store(plain.Store):
    def get(self):
        thread, scopes = self.variable.get()
        return scopes if thread == threading.get_native_id() else ()

    def set(self, scopes):
        self.variable.set((threading.get_native_id(), scopes))


globals().update(plain.build(store=Store))
