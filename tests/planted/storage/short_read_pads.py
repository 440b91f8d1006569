"""A read past the end returns its buffer as it was allocated."""

import contextlib

import numpy as np

import tensorbaton as tb

CAPABILITIES = {"storage.files"}
CAUGHT_BY = ["storage.short-read-invents-nothing"]

SharedStorage = tb.SharedStorage

DiskFile, pointer = tb.DiskFile, tb.pointer


class MemoryFile(tb.MemoryFile):
    def read(self, dtype, count):
        values = np.zeros(count, dtype)
        with contextlib.suppress(tb.FormatError):
            for index in range(count):
                values[index] = super().read(dtype, 1)[0]
        return values
