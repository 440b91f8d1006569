"""A correct bounded queue, written the usual way. It claims nothing."""

import threading
from collections import deque


class StagingMap:
    def __init__(self, dtypes, capacity=0):
        self.capacity = capacity
        self.entries = deque()
        self.changed = threading.Condition()

    def full(self):
        return len(self.entries) >= self.capacity > 0

    def wait_while(self, blocked):
        while blocked():
            self.changed.wait()

    def wake(self):
        self.changed.notify_all()

    def put(self, key, values):
        with self.changed:
            self.wait_while(self.full)
            self.entries.append((key, values))
            self.wake()

    def get(self):
        with self.changed:
            self.wait_while(lambda: not self.entries)
            entry = self.entries.popleft()
            self.wake()
            return entry

    def size(self):
        with self.changed:
            return len(self.entries)
