"""Handles of one process are counted, and two closes of one handle can both find it open."""

import collections
import os

from minimal import storage as minimal

CAUGHT_BY = ["storage.racing-closes-count-once"]
FAILS_BY = ["race"]

holders = collections.defaultdict(list)


class SharedStorage(minimal.SharedStorage):
    def __init__(self, name, array):
        super().__init__(name, array)
        holders[name].append(None)

    def close(self):
        if self.array is not None:
            self.array = None
            holders[self.name].pop()
            if not holders[self.name]:
                self.remove(self.path_of(self.name), os.getpid())
