"""A disk file is opened for writing whatever its mode says."""

import tensorbaton as tb

CAPABILITIES = {"storage.files"}
CAUGHT_BY = ["storage.read-mode-changes-nothing"]

SharedStorage = tb.SharedStorage

MemoryFile, pointer = tb.MemoryFile, tb.pointer


class DiskFile(tb.DiskFile):
    def __init__(self, path, mode="r", binary=False):
        super().__init__(path, "rw" if mode == "r" else mode, binary)
