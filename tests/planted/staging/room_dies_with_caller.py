"""Room is taken before a put and returned after a get, so a kill in between loses it."""

import multiprocessing

from . import shared_map
from .shared_map import CAPABILITIES as CAPABILITIES

CAUGHT_BY = ["staging.killed-call-loses-nothing-else"]
FAILS_BY = ["hang"]


class StagingMap(shared_map.StagingMap):
    def __init__(self, dtypes, capacity=0, shared=False):
        super().__init__(dtypes, capacity, shared)
        self.room = multiprocessing.get_context("spawn").Semaphore(capacity or 2**30)

    def put(self, key, values):
        self.room.acquire()
        super().put(key, values)

    def get(self):
        entry = super().get()
        self.room.release()
        return entry
