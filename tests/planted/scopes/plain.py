"""Correct scopes on a tuple in a context variable, in small steps that a planted bug can replace."""

import threading
from contextvars import ContextVar


class Store:
    """Where the open scopes of one kind are kept."""

    def __init__(self):
        self.variable = ContextVar("scopes", default=(None, ()))

    def get(self):
        thread, scopes = self.variable.get()
        return scopes if thread is threading.current_thread() else ()

    def set(self, scopes):
        self.variable.set((threading.current_thread(), scopes))


class Scope:
    def __init__(self, store, value):
        self.store = store
        self.value = value

    def __enter__(self):
        self.store.set((*self.store.get(), self))

    def __exit__(self, kind, error, traceback):
        scopes = list(self.store.get())
        del scopes[-1 - scopes[::-1].index(self)]
        self.store.set(tuple(scopes))


def build(store=Store, scope=Scope):
    """The four functions of the contract, by name."""
    names, devices = store(), store()
    return {
        "name_scope": lambda prefix: scope(names, prefix),
        "current_name_scope": lambda: "".join(f"{one.value}/" for one in names.get()),
        "device_scope": lambda device: scope(devices, device),
        "current_device": lambda: devices.get()[-1].value if devices.get() else None,
    }


CAPABILITIES = {"scopes.reuse", "scopes.out_of_order"}
globals().update(build())
