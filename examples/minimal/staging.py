"""The core of a staging map, from two semaphores and a deque. It claims no capability."""

import threading
from collections import deque


class StagingMap:
    def __init__(self, dtypes, capacity=0):
        self._entries = deque()  # append and popleft are atomic, so it needs no lock
        self._held = threading.Semaphore(0)
        self._free = threading.Semaphore(capacity or 2**63)

    def put(self, key, values):
        self._free.acquire()
        self._entries.append((key, list(values)))
        self._held.release()

    def get(self):
        self._held.acquire()
        entry = self._entries.popleft()
        self._free.release()
        return entry

    def size(self):
        return len(self._entries)
