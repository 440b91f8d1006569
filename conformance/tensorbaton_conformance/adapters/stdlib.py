"""Python's `multiprocessing.shared_memory`, used as its documentation shows: the creator unlinks on close."""

import contextlib
import math
import mmap
import os
import platform
from multiprocessing.shared_memory import SharedMemory
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

__version__ = platform.python_version()
# All that a user might hope for from its interface and its resource tracker, so that the gaps are on record.
CAPABILITIES = {
    f"storage.{name}"
    for name in (
        "raw_file",
        "transfer",
        "auto_remove",
        "self_cleaning",
        "atomic",
        "private",
        "descriptor_free",
    )
}


class SharedStorage:
    def __init__(self, memory: SharedMemory, shape: int | tuple[int, ...], dtype: str) -> None:
        self.name, self.path = memory.name, f"/dev/shm/{memory.name}"
        self.array: NDArray[Any] = np.ndarray(shape, dtype, buffer=memory.buf)
        self._memory = memory
        self._creator: int | None = None

    @classmethod
    def create(cls, shape: int | tuple[int, ...], dtype: str = "float32", name: str | None = None) -> Self:
        lengths = shape if isinstance(shape, tuple) else (shape,)
        if min(lengths, default=0) < 0:
            raise ValueError(f"negative length in {shape}")
        memory = SharedMemory(name, create=True, size=math.prod(lengths) * np.dtype(dtype).itemsize)
        storage = cls(memory, shape, dtype)
        storage._creator = os.getpid()
        return storage

    @classmethod
    def attach(cls, name: str, dtype: str) -> Self:
        memory = SharedMemory(name)
        return cls(memory, memory.size // np.dtype(dtype).itemsize, dtype)

    @staticmethod
    def map_file(path: str, dtype: str, size: int | None = None, shared: bool = True) -> "MappedFile":
        return MappedFile(path, dtype, size, shared)

    def close(self) -> None:
        self._memory.close()
        if self._creator == os.getpid():
            self._creator = None
            with contextlib.suppress(FileNotFoundError):
                self._memory.unlink()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._memory, self.array.shape, self.array.dtype.str)


class MappedFile:
    """`SharedMemory` cannot map a path; the standard library's way is `mmap`."""

    def __init__(self, path: str, dtype: str, size: int | None, shared: bool) -> None:
        nbytes = (size or 0) * np.dtype(dtype).itemsize
        with open(path, "r+b" if shared else "rb") as file:
            if shared and nbytes > os.path.getsize(path):
                file.truncate(nbytes)
            memory = mmap.mmap(
                file.fileno(), nbytes, access=mmap.ACCESS_WRITE if shared else mmap.ACCESS_COPY
            )
        self.array: NDArray[Any] = np.frombuffer(memory, dtype)

    def close(self) -> None:
        del self.array
