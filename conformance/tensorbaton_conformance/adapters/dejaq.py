"""dejaq's `DejaQueue`, a ring of shared memory. Its bound is in bytes, so there is no capacity."""

import importlib.metadata
import uuid
from collections.abc import Sequence
from pathlib import Path

import dejaq

from ._queues import QueueMap

__version__ = importlib.metadata.version("dejaq")
CAPABILITIES = {"staging.timeout", "staging.memory_limit", "staging.copies"}


class StagingMap(QueueMap):
    def __init__(self, dtypes: Sequence[str], memory_limit: int = 10_000_000) -> None:
        name = uuid.uuid4().hex
        self.entries = dejaq.DejaQueue(memory_limit, name=name)
        # Threads need no names, and a check that is killed would leave them behind.
        for path in Path("/dev/shm").glob(f"*{name}*"):
            path.unlink()

    def size(self) -> int:
        return int(self.entries.nitems)
