"""The reference, with a cached op that takes 15% longer and a segment round that takes 30% longer."""

import time

import tensorbaton as tb
from tensorbaton import *  # noqa: F403


def slow_down(kind, name, share):
    method = getattr(kind, name)

    def slowed(self, *args, **kwargs):
        began = time.perf_counter()
        result = method(self, *args, **kwargs)
        end = began + (time.perf_counter() - began) * (1 + share)
        while time.perf_counter() < end:
            pass
        return result

    slowed.__wrapped__ = method
    setattr(kind, name, slowed)


slow_down(tb.CachedOp, "__call__", 0.15)
for step in ("store", "push", "reduce"):
    slow_down(tb.Segment, step, 0.30)
