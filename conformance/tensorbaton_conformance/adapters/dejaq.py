"""dejaq's `DejaQueue`, a ring of shared memory. Its bound is in bytes, so there is no capacity."""

import importlib.metadata
import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path

import dejaq

from ._queues import QueueMap

__version__ = importlib.metadata.version("dejaq")
# It does not promise the last. It is claimed so that what a kill does to it is on record.
CAPABILITIES = {
    f"staging.{name}" for name in ("timeout", "memory_limit", "copies", "processes", "survives_kills")
}


class StagingMap(QueueMap):
    def __init__(self, dtypes: Sequence[str], memory_limit: int = 10_000_000, shared: bool = False) -> None:
        # A run removes the shared memory that is named after its temporary folder.
        name = f"{Path(tempfile.gettempdir()).name}-{uuid.uuid4().hex}"
        self.entries = dejaq.DejaQueue(memory_limit, name=name)

    def size(self) -> int:
        return int(self.entries.nitems)
