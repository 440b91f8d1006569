"""A get whose time runs out just as it is woken leaves without passing the wake-up on."""

import queue

CAPABILITIES = {"staging.timeout"}
CAUGHT_BY = ["staging.timed-gets-race-plain-ones"]
FAILS_BY = ["hang"]


class StagingMap:
    def __init__(self, dtypes, capacity=0):
        self.entries = queue.Queue(capacity)
        self.size = self.entries.qsize

    def put(self, key, values, timeout=None):
        self.entries.put((key, values), timeout=timeout)

    def get(self, timeout=None):
        with self.entries.not_empty:
            while not self.entries.queue:
                if not self.entries.not_empty.wait(timeout):
                    raise TimeoutError
            self.entries.not_full.notify()
            return self.entries.queue.popleft()
