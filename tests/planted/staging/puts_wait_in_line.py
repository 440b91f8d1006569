"""No put passes an older one, even if a reader that could make room waits for it."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.awaited-put-passes-a-larger-one"]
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
                self.tell_the_next()

    def tell_the_next(self):
        self.wake()

    def has_room(self, key, parts):
        return self.line[0] == key and super().has_room(key, parts)
