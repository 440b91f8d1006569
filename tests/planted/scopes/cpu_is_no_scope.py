"""A scope for the CPU is taken for the default, and skipped."""

import contextlib

from . import plain

CAUGHT_BY = ["scopes.cpu-overrides"]


def scope(store, value):
    return contextlib.nullcontext() if value == "cpu" else plain.Scope(store, value)


globals().update(plain.build(scope=scope))
