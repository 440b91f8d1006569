"""Keys pass through a float, which has 53 bits."""

from . import monitor_queue

CAUGHT_BY = ["staging.keys-have-64-bits"]


class StagingMap(monitor_queue.StagingMap):
    def put(self, key, values):
        super().put(int(float(key)), values)
