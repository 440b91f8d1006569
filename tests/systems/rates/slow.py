"""The minimal implementation, dawdling for up to 10 ms before and after every call. It is still correct."""

import functools
import random
import time

import minimal
from minimal import segments


def dawdling(function):
    @functools.wraps(function)
    def call(*args, **kwargs):
        time.sleep(random.random() / 100)
        try:
            return function(*args, **kwargs)
        finally:
            time.sleep(random.random() / 100)

    return call


for kind, methods in (
    (minimal.SharedStorage, ["close"]),
    (minimal.StagingMap, ["put", "get", "size"]),
    (minimal.Engine, ["variable", "push", "wait", "wait_all"]),
    (minimal.CachedOp, ["__call__"]),
    (segments.Segment, ["store", "push", "reduce"]),
):
    for method in methods:
        setattr(kind, method, dawdling(getattr(kind, method)))

SharedStorage, StagingMap, Engine = minimal.SharedStorage, minimal.StagingMap, minimal.Engine
CachedOp, Group = minimal.CachedOp, minimal.Group
name_scope, current_name_scope = dawdling(minimal.name_scope), minimal.current_name_scope
