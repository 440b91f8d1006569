"""Doubles are written as text with only the digits of a float."""

import numpy as np

import tensorbaton as tb

CAPABILITIES = {"storage.files"}
CAUGHT_BY = ["storage.memory-file-is-exact"]

SharedStorage = tb.SharedStorage

DiskFile, pointer = tb.DiskFile, tb.pointer


class MemoryFile(tb.MemoryFile):
    def write(self, array):
        super().write(array if self.binary or array.dtype != np.float64 else array.astype(np.float32))
