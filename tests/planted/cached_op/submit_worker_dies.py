"""Has one worker, which an error ends."""

import queue
import threading
from concurrent.futures import Future

from . import sound

CAUGHT_BY = ["cached_op.failed-submit-stays-apart"]
FAILS_BY = ["hang"]
CAPABILITIES = {"cached_op.submit"}


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.calls = queue.SimpleQueue()
        threading.Thread(target=self.work, daemon=True).start()

    def submit(self, data):
        future = Future()
        self.calls.put((future, data.copy()))
        return future

    def work(self):
        while True:
            future, data = self.calls.get()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(self(data=data))
                except Exception as error:
                    future.set_exception(error)
                    return
