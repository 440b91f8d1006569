"""Copies the input to an attribute of the op before it queues the call."""

from . import sound

CAUGHT_BY = ["cached_op.racing-submits"]
FAILS_BY = ["race"]
CAPABILITIES = {"cached_op.submit"}


class CachedOp(sound.CachedOp):
    def submit(self, data):
        self.staged = data.copy()
        return self.pool.submit(self, data=self.staged)
