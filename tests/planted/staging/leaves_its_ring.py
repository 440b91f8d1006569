"""Its file in shared memory is removed by a close, and by nothing else."""

import uuid
from pathlib import Path

from . import shared_map
from .shared_map import CAPABILITIES as CAPABILITIES

CAUGHT_BY = ["staging.processes-leave-nothing"]


class StagingMap(shared_map.StagingMap):
    def __init__(self, dtypes, capacity=0, shared=False):
        super().__init__(dtypes, capacity, shared)
        self.ring = Path(f"/dev/shm/ring-{uuid.uuid4().hex}")
        if shared:
            self.ring.touch()

    def close(self, error=None):
        self.ring.unlink(missing_ok=True)
        super().close(error)
