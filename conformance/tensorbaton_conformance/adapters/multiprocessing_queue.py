"""Python's `multiprocessing.Queue`."""

import multiprocessing
import platform
from collections.abc import Sequence

from ._queues import QueueMap

__version__ = platform.python_version()
# It does not promise the last. It is claimed so that what a kill does to it is on record.
CAPABILITIES = {"staging.timeout", "staging.processes", "staging.survives_kills"}
WATCH = ["multiprocessing.queues"]


class StagingMap(QueueMap):
    def __init__(self, dtypes: Sequence[str], capacity: int = 0, shared: bool = False) -> None:
        self.entries = multiprocessing.get_context("spawn" if shared else "fork").Queue(capacity)
