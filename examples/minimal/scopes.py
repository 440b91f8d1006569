"""The core of the scopes contract on two context variables.

Try it: tensorbaton check --impl examples/minimal/scopes.py
"""

import threading
from contextlib import contextmanager
from contextvars import ContextVar

# Each holds (thread, value): on free-threaded Python a new thread inherits its starter's context.
_prefix = ContextVar("prefix", default=(None, ""))
_device = ContextVar("device", default=(None, None))


def _read(variable, empty):
    thread, value = variable.get()
    return value if thread is threading.current_thread() else empty


@contextmanager
def _holding(variable, value):
    token = variable.set((threading.current_thread(), value))
    try:
        yield
    finally:
        variable.reset(token)


def current_name_scope():
    return _read(_prefix, "")


def name_scope(prefix):
    return _holding(_prefix, f"{current_name_scope()}{prefix}/")


def current_device():
    return _read(_device, None)


def device_scope(device):
    return _holding(_device, device)
