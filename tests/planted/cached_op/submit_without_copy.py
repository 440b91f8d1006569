"""Queues the caller's array itself."""

from . import sound

CAUGHT_BY = ["cached_op.submit-copies-its-input"]
CAPABILITIES = {"cached_op.submit"}


class CachedOp(sound.CachedOp):
    def submit(self, **inputs):
        return self.pool.submit(self, **inputs)
