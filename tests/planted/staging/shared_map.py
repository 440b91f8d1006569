"""A correct map between processes, with the calls of a plain queue."""

import tensorbaton as tb

PeerLost = tb.PeerLost
CAPABILITIES = {"staging.processes", "staging.survives_kills", "staging.close"}


class StagingMap:
    timeout = None  # of a get. Some plants set one, so that they need not hang for a check's whole patience

    def __init__(self, dtypes, capacity=0, shared=False):
        self.dtypes, self.capacity = dtypes, capacity
        self.inner = tb.StagingMap(dtypes, capacity=capacity, shared=shared)

    def put(self, key, values):
        self.inner.put(key, values)

    def get(self):
        return self.inner.get(timeout=self.timeout)

    def size(self):
        return self.inner.size()

    def close(self, error=None):
        self.inner.close(error)
