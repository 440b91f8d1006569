"""The entries are a class attribute, which all maps share."""

import threading
from collections import deque

from . import monitor_queue

CAUGHT_BY = ["staging.maps-are-independent"]


class StagingMap(monitor_queue.StagingMap):
    entries = deque()  # noqa: RUF012

    def __init__(self, dtypes, capacity=0):
        self.capacity = capacity
        self.changed = threading.Condition()
