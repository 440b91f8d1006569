"""Python's `multiprocessing.Queue`, between the threads of one process."""

import multiprocessing
import platform
from collections.abc import Sequence

from ._queues import QueueMap

__version__ = platform.python_version()
CAPABILITIES = {"staging.timeout"}
WATCH = ["multiprocessing.queues"]


class StagingMap(QueueMap):
    def __init__(self, dtypes: Sequence[str], capacity: int = 0) -> None:
        self.entries = multiprocessing.get_context("fork").Queue(capacity)
