"""The minimal cached op with every capability added, correctly."""

import copy
from concurrent.futures import ThreadPoolExecutor

from minimal import cached_op as minimal

CAPABILITIES = {"cached_op.static", "cached_op.submit", "cached_op.clone"}


class CachedOp(minimal.CachedOp):
    def __init__(self, graph, params, static_alloc=False, static_shape=False):
        super().__init__(graph, params)
        self.static_alloc, self.static_shape = static_alloc, static_shape
        self.pool = ThreadPoolExecutor(2)
        self.set_up()

    def set_up(self):
        """Where a planted bug adds its state."""

    def submit(self, **inputs):
        return self.pool.submit(self, **{name: array.copy() for name, array in inputs.items()})

    def clone(self):
        return copy.copy(self)
