"""Whichever put fits goes in, though the map claims that a large one gets its turn."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES | {"staging.no_starvation"}
CAUGHT_BY = ["staging.large-put-is-not-starved"]
FAILS_BY = ["hang"]

StagingMap = monitor_map.StagingMap
