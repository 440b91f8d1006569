"""Cancels what is queued when the op is collected."""

from . import sound

CAUGHT_BY = ["cached_op.futures-outlive-their-op"]
FAILS_BY = ["CancelledError"]
CAPABILITIES = {"cached_op.submit"}


class CachedOp(sound.CachedOp):
    def submit(self, data):
        twin = object.__new__(sound.CachedOp)
        vars(twin).update(vars(self))
        return twin.submit(data=data)

    def __del__(self):
        self.pool.shutdown(wait=False, cancel_futures=True)
