"""The age of an entry is kept in ten bits."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.long-use-changes-nothing"]


class StagingMap(monitor_map.StagingMap):
    stored = 0

    def store(self, key, parts):
        self.stored += 1
        vars(self).setdefault("ages", {})[key] = self.stored % 1024
        super().store(key, parts)

    def find(self, key):
        if key is None and self.complete and not self.ordered:
            return min(self.complete, key=self.ages.get)
        return super().find(key)
