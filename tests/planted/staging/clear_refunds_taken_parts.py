"""A clear gives back what each entry weighed when it was whole."""

from . import monitor_map

CAPABILITIES = monitor_map.CAPABILITIES
CAUGHT_BY = ["staging.clear-forgets-everything"]


class StagingMap(monitor_map.StagingMap):
    taken = 0  # bytes, from entries that are still there

    def take(self, key, indices):
        arrays = super().take(key, indices)
        self.taken += sum(array.nbytes for array in arrays) * (key in self.complete)
        return arrays

    def clear(self):
        with self.changed:
            super().clear()
            self.used, self.taken = -self.taken, 0
