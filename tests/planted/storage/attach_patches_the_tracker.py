"""Each attach swaps a function of the standard library out and back, and two may overlap."""

from multiprocessing import resource_tracker

import tensorbaton as tb

CAUGHT_BY = ["storage.races-end-as-documented"]


class SharedStorage(tb.SharedStorage):
    @classmethod
    def attach(cls, name, dtype):
        register = resource_tracker.register
        resource_tracker.register = lambda name, kind: None
        try:
            return super().attach(name, dtype)
        finally:
            resource_tracker.register = register
