"""Python's `queue.Queue`."""

import platform
import queue
from collections.abc import Sequence

from ._queues import QueueMap

__version__ = platform.python_version()
CAPABILITIES = {"staging.timeout"}
WATCH = ["queue"]


class StagingMap(QueueMap):
    def __init__(self, dtypes: Sequence[str], capacity: int = 0) -> None:
        self.entries = queue.Queue(capacity)
