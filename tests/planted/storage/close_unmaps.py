"""Close unmaps the memory while arrays still point into it."""

import mmap

import numpy as np

from minimal import storage as minimal

CAUGHT_BY = ["storage.array-outlives-handle"]
FAILS_BY = ["crash"]


class SharedStorage(minimal.SharedStorage):
    @staticmethod
    def map(file, dtype):
        memory = mmap.mmap(file.fileno(), 0)
        return np.ndarray(len(memory) // np.dtype(dtype).itemsize, dtype, memory)

    def close(self):
        memory = self.array
        while isinstance(memory, np.ndarray):
            memory = memory.base
        super().close()
        if memory is not None:
            memory.close()
