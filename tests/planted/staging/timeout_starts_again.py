"""Each wake-up gives a call its whole timeout again."""

from . import monitor_map

CAPABILITIES = {"staging.timeout"}
CAUGHT_BY = ["staging.lost-turns-do-not-restart-a-timeout"]


class StagingMap(monitor_map.StagingMap):
    def wait_for(self, ready, timeout):
        while not ready():
            if not self.changed.wait(timeout):
                raise TimeoutError
