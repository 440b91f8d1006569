"""Puts wait in line, and one that times out leaves it without telling the next."""

from . import monitor_map

CAPABILITIES = {"staging.timeout", "staging.memory_limit"}
CAUGHT_BY = ["staging.timed-out-put-holds-nobody-up"]
FAILS_BY = ["hang"]


class StagingMap(monitor_map.StagingMap):
    line = ()

    def put(self, key, values, indices=None, timeout=None):
        with self.changed:
            self.line += (key,)
            try:
                super().put(key, values, indices, timeout)
            finally:
                self.line = tuple(other for other in self.line if other != key)

    def has_room(self, key, parts):
        return self.line[0] == key and super().has_room(key, parts)
