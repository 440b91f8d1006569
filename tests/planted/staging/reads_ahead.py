"""A get fetches further entries for its process, and they die with it."""

import contextlib

from . import shared_map
from .shared_map import CAPABILITIES as CAPABILITIES

CAUGHT_BY = ["staging.kills-lose-nothing"]


class StagingMap(shared_map.StagingMap):
    def __init__(self, dtypes, capacity=0, shared=False):
        super().__init__(dtypes, capacity, shared)
        self.ahead = []

    def get(self):
        if not self.ahead:
            self.ahead.append(super().get())
            with contextlib.suppress(TimeoutError):
                while len(self.ahead) < 32:
                    self.ahead.append(self.inner.get(timeout=0.1))
        return self.ahead.pop(0)
