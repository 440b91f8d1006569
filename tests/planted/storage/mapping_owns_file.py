"""Closing a mapping of a file in the shared-memory folder removes it."""

import os

import tensorbaton as tb

CAPABILITIES = {"storage.raw_file"}
CAUGHT_BY = ["storage.mapping-a-storage-keeps-name"]


class SharedStorage(tb.SharedStorage):
    def close(self):
        if self.name is None and self.path.startswith("/dev/shm/"):
            os.unlink(self.path)
        super().close()
