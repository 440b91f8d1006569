"""Pointers pass through a double, which has 53 bits."""

import tensorbaton as tb

CAPABILITIES = {"storage.files"}
CAUGHT_BY = ["storage.pointers-keep-all-bits"]

SharedStorage = tb.SharedStorage

DiskFile, pointer = tb.DiskFile, tb.pointer


class MemoryFile(tb.MemoryFile):
    def read_pointer(self):
        return int(float(super().read_pointer()))
