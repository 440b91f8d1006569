"""When shared memory is full, the error goes to nobody, as from a queue's feeder thread."""

import contextlib

from . import shared_map
from .shared_map import CAPABILITIES as CAPABILITIES

CAUGHT_BY = ["staging.full-filesystem-is-refused"]
FAILS_BY = ["TimeoutError"]


class StagingMap(shared_map.StagingMap):
    timeout = 3

    def put(self, key, values):
        with contextlib.suppress(OSError):
            super().put(key, values)
