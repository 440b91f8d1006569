"""The files that hold large arrays, as one process sees them."""

import contextlib
import mmap
import os
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from ..._storage.mappings import CtrlCAgain, Mapping, fill
from ..layout import Array
from .log import remove
from .pool import Buffer

_MOST_KEPT_MAPPED = 1024
_MOST_VIEWS = 16_384  # Linux allows a process about 65,000 mappings


def size_for(nbytes: int) -> int:
    """Up to an eighth more, so that arrays whose size varies a little can use the same buffers."""
    step = max(mmap.PAGESIZE, 1 << max(nbytes.bit_length() - 4, 0))
    return nbytes + -nbytes % step


class Lease:
    """The base of every array on a buffer. When the last is gone, it tells the map.

    It hides the mapping, so multiprocessing sends such an array as a copy: the receiver would have no lease.
    """

    live = 0
    _release: Callable[[int, int], None] | None = None

    def __init__(self, mapping: Mapping, buffer: int, call: int, release: Callable[[int, int], None]) -> None:
        self._mapping, self.buffer, self.call = mapping, buffer, call
        self.__array_interface__ = mapping.__array_interface__
        self._release = release
        Lease.live += 1

    @classmethod
    def are_many(cls) -> bool:
        return cls.live > _MOST_VIEWS

    def array(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        return np.ndarray(shape, dtype, np.asarray(self))

    def mark_released(self) -> None:
        self._release = None

    def __del__(self) -> None:
        try:
            type(self).live -= 1
            if self._release:
                self._release(self.call, self.buffer)
        except KeyboardInterrupt:
            self._interrupt = CtrlCAgain()
            if self._release:
                self._release(self.call, self.buffer)


class Buffers:
    """Each change to the mappings is one atomic call, so any thread may use it."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._mapped: dict[int, Mapping] = {}

    def mapping(self, number: int, size: int, new: bool = False) -> Mapping:
        if mapping := self._mapped.get(number):
            return mapping
        descriptor = os.open(path := self._path(number), os.O_RDWR | (os.O_CREAT if new else 0), 0o600)
        try:
            if new:
                fill(descriptor, path, size, None)
            mapping = Mapping(descriptor, path, size)
        finally:
            os.close(descriptor)
        if len(self._mapped) < _MOST_KEPT_MAPPED:
            self._mapped[number] = mapping
        return mapping

    def unmap(self, ended: list[Buffer]) -> None:
        for buffer in ended:
            self._mapped.pop(buffer.number, None)

    def unmap_all(self) -> None:
        self._mapped = {}

    def remove(self, ended: list[Buffer]) -> None:
        for buffer in ended:
            if not buffer.inherited:  # or a process that makes no call would keep the memory, by its mapping
                with contextlib.suppress(FileNotFoundError):
                    os.truncate(self._path(buffer.number), 0)
            remove(self._path(buffer.number))

    def remove_strays(self, made: int, live: Container[int]) -> None:
        """Those that a process was killed before it could remove."""
        for name in os.listdir(self._folder):
            if name.isdecimal() and int(name) <= made and int(name) not in live:
                remove(self._path(int(name)))

    def _path(self, number: int) -> str:
        return f"{self._folder}/{number}"
