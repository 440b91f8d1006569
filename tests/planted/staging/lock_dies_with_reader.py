"""Readers take turns by a lock, which a killed one never releases."""

import multiprocessing

from . import shared_map
from .shared_map import CAPABILITIES as CAPABILITIES

CAUGHT_BY = ["staging.killed-waiter-holds-nobody-up"]
FAILS_BY = ["hang"]


class StagingMap(shared_map.StagingMap):
    def __init__(self, dtypes, capacity=0, shared=False):
        super().__init__(dtypes, capacity, shared)
        self.reading = multiprocessing.get_context("spawn").Lock()

    def get(self):
        with self.reading:
            return super().get()
