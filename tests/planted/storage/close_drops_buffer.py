"""The last write to a disk file stays in a buffer that close does not flush."""

import tensorbaton as tb

CAPABILITIES = {"storage.files"}
CAUGHT_BY = ["storage.disk-file-is-exact"]
FAILS_BY = ["FormatError"]

SharedStorage = tb.SharedStorage

MemoryFile, pointer = tb.MemoryFile, tb.pointer


class DiskFile(tb.DiskFile):
    pending = None

    def write(self, array):
        if self.pending is not None:
            super().write(self.pending)
        self.pending = array.copy()
