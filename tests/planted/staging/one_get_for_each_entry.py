"""An entry wakes one waiter, and a get that leaves some of it wakes none."""

from . import monitor_map

CAPABILITIES = {"staging.partial"}
CAUGHT_BY = ["staging.one-put-serves-gets-of-each-part"]
FAILS_BY = ["hang"]


class StagingMap(monitor_map.StagingMap):
    def wake(self):
        pass

    def store(self, key, parts):
        super().store(key, parts)
        self.changed.notify()
