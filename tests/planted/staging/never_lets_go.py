"""A get moves a cursor along a list, which keeps every entry for good."""

from . import monitor_queue

CAUGHT_BY = ["staging.taken-entries-are-released"]


class StagingMap(monitor_queue.StagingMap):
    def __init__(self, dtypes, capacity=0):
        super().__init__(dtypes, capacity)
        self.passed = []

    def get(self):
        self.passed.append(entry := super().get())
        return entry
