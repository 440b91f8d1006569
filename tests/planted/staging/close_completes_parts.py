"""After a close, incomplete entries count as complete."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.close-withholds-incomplete-entries"]


class StagingMap(monitor_map.StagingMap):
    def close(self, error=None):
        with self.changed:
            for key, parts in self.incomplete.items():
                self.complete[key] = dict.fromkeys(range(len(self.dtypes)), *parts.values())
            super().close(error)
