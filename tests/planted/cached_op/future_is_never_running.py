"""A future is not marked as running, so it can be cancelled while its call computes."""

import threading
from concurrent.futures import Future

from . import sound

CAPABILITIES = {"cached_op.submit"}
CAUGHT_BY = ["cached_op.racing-submits"]
FAILS_BY = ["race"]


class CachedOp(sound.CachedOp):
    def submit(self, data):
        threading.Thread(target=self.work, args=(future := Future(), data.copy())).start()
        return future

    def work(self, future, data):
        if not future.cancelled():
            future.set_result(self(data=data))
