"""With a memory limit, the capacity is ignored."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.both-bounds-hold"]


class StagingMap(monitor_map.StagingMap):
    def __init__(self, dtypes, capacity=0, memory_limit=0, **options):
        super().__init__(
            dtypes, capacity=0 if memory_limit else capacity, memory_limit=memory_limit, **options
        )
