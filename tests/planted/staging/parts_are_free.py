"""A part that does not complete its entry needs no memory."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.parts-count-while-held"]


class StagingMap(monitor_map.StagingMap):
    def has_room(self, key, parts):
        return len(self.incomplete.get(key, {})) + len(parts) < len(self.dtypes) or super().has_room(
            key, parts
        )
