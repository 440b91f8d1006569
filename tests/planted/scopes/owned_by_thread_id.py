"""Scopes are kept by thread id, which the next thread gets again."""

import threading

from . import plain

CAUGHT_BY = ["scopes.die-with-their-thread"]


class Store:
    def __init__(self):
        self.by_thread = {}

    def get(self):
        return self.by_thread.get(threading.get_ident(), ())

    def set(self, scopes):
        self.by_thread[threading.get_ident()] = scopes


globals().update(plain.build(store=Store))
