"""Whether a part needs a place is decided before it waits for memory."""

import threading

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.last-waiting-part-needs-a-place"]

call = threading.local()


class StagingMap(monitor_map.StagingMap):
    def put(self, key, values, indices=None, timeout=None):
        call.completes = len(self.incomplete.get(key, {})) + len(values) == len(self.dtypes)
        super().put(key, values, indices, timeout)

    def has_room(self, key, parts):
        if call.completes:
            return super().has_room(key, parts)
        return not self.used + self.weigh(parts) > self.memory_limit > 0
