"""Positions in a file count from 1, as in Lua."""

import tensorbaton as tb

CAPABILITIES = {"storage.files"}
CAUGHT_BY = ["storage.positions-count-bytes"]


SharedStorage, DiskFile, pointer = tb.SharedStorage, tb.DiskFile, tb.pointer


class MemoryFile(tb.MemoryFile):
    def tell(self):
        return super().tell() + 1
