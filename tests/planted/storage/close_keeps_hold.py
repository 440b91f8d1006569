"""Close marks the handle but keeps its hold on the name."""

import tensorbaton as tb

CAPABILITIES = {"storage.auto_remove", "storage.transfer"}
CAUGHT_BY = ["storage.last-close-removes-name", "storage.received-storage-is-removed"]


class SharedStorage(tb.SharedStorage):
    def close(self):
        self.closed = True
        _closed.append(self)


_closed = []
