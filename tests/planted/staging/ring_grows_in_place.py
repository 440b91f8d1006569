"""A full ring is made longer at its end, also when its entries wrap around."""

from . import monitor_queue

CAUGHT_BY = ["staging.depth-may-rise-and-fall"]
FAILS_BY = ["TypeError"]


class Ring:
    def __init__(self):
        self.slots, self.start, self.count = [None] * 64, 0, 0

    def __len__(self):
        return self.count

    def append(self, entry):
        if self.count == len(self.slots):
            self.slots += [None] * self.count
        self.slots[(self.start + self.count) % len(self.slots)] = entry
        self.count += 1

    def popleft(self):
        entry, self.slots[self.start] = self.slots[self.start], None
        self.start, self.count = (self.start + 1) % len(self.slots), self.count - 1
        return entry


class StagingMap(monitor_queue.StagingMap):
    def __init__(self, dtypes, capacity=0):
        super().__init__(dtypes, capacity)
        self.entries = Ring()
