"""Each process counts only its own puts and gets against the capacity."""

import threading

from . import shared_map
from .shared_map import CAPABILITIES as CAPABILITIES

CAUGHT_BY = ["staging.capacity-spans-processes", "staging.processes-match-the-model"]
FAILS_BY = ["race"]


class StagingMap(shared_map.StagingMap):
    def __init__(self, dtypes, capacity=0, shared=False):
        super().__init__(dtypes, 0, shared)
        self.room = threading.Semaphore(capacity or 2**30)

    def put(self, key, values):
        self.room.acquire()
        super().put(key, values)

    def get(self):
        entry = super().get()
        self.room.release()
        return entry
