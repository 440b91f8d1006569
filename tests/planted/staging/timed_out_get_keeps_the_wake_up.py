"""A get whose time runs out as it is woken leaves without passing the wake-up on."""

from . import monitor_map

CAPABILITIES = {"staging.timeout"}
CAUGHT_BY = ["staging.races-lose-nothing"]
FAILS_BY = ["hang"]


class StagingMap(monitor_map.StagingMap):
    def wait_for(self, ready, timeout):
        while not ready():
            if not self.changed.wait(timeout):
                raise TimeoutError

    def wake(self):
        self.changed.notify(1 if not self.capacity else 10)
