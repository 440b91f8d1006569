"""Mapped memory that lasts as long as any array on it, and costs no descriptor.

`mmap.mmap` would keep a duplicate descriptor and cannot map an empty file, so this calls libc.
"""

import _thread
import contextlib
import ctypes
import errno
import mmap
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import folder, senders
from .layout import bytes_of

_MAP_FIXED = 0x10
_MADV_COLLAPSE = 25
_HUGE_PAGE = 2 * 1024 * 1024
_MAP_FAILED = ctypes.c_void_p(-1).value
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
_libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)

_live: "dict[int, weakref.ref[Mapping]]" = {}
before_letting_go: list[Callable[[], None]] = []  # at exit, for those that still need their files


class CtrlCAgain:
    """Python drops an exception that leaves a finalizer. One of these raises it anew once that is over."""

    __del__ = staticmethod(_thread.interrupt_main)


class Mapping:
    """The base of every array on one file. With `holds`, it also keeps the file's name alive."""

    _unmap_when_dropped = False

    def __init__(
        self, descriptor: int, path: str, nbytes: int, *, holds: bool = False, shared: bool = True
    ) -> None:
        self.path, self.nbytes, self.holds, self.shared = path, nbytes, holds, shared
        self.status = os.fstat(descriptor)
        self._length = max(nbytes, 1)  # an empty storage needs a mapping too, to carry its lock
        hint = _aligned_gap(nbytes) if nbytes >= _HUGE_PAGE else None
        self._mapped: list[int] = []  # its address, until it is unmapped
        self._unmap_when_dropped = True
        self._address = self._map(descriptor, hint, mmap.MAP_SHARED if shared else mmap.MAP_PRIVATE)
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (nbytes,),
            "data": (self._address, False),
        }
        _live[id(self)] = weakref.ref(self)

    @property
    def start(self) -> int:
        """The address of the first element."""
        return self._address

    def has_device_address(self, address: int) -> bool:
        return False

    def _map(self, descriptor: int, address: int | None, flags: int) -> int:
        protection = mmap.PROT_READ | mmap.PROT_WRITE
        # Stored by compiled code, or Ctrl-C could lose the address and with it the means to let go.
        self._mapped.extend(starmap(_libc.mmap, [(address, self._length, protection, flags, descriptor, 0)]))
        if (mapped := self._mapped[-1]) == _MAP_FAILED:
            code = ctypes.get_errno()
            raise OSError(code, f"cannot map {self.nbytes} bytes: {os.strerror(code)}", self.path)
        return mapped

    def __del__(self) -> None:
        try:
            if self._unmap_when_dropped:
                self._release()
        except KeyboardInterrupt:
            self._interrupt = CtrlCAgain()
            self._release()

    def _release(self) -> None:
        """Harmless to repeat."""
        _live.pop(id(self), None)
        if self._mapped:
            address, self._mapped = self._mapped[0], []
            _libc.munmap(address, self._length)  # refused, harmlessly, if the mapping had failed
        if self.holds and not folder.reap(self.path) and threading.active_count() > 1:
            senders.wait_for_subprocesses_to_start()
            folder.reap(self.path)

    def let_go(self) -> None:
        """Give up the name but stay mapped for good, so that code which runs late in an exit can read."""
        self._unmap_when_dropped = False
        if self.holds:
            with contextlib.suppress(OSError), folder.opened(self.path) as unlocked:
                if os.path.samestat(os.fstat(unlocked), self.status):
                    self._map(unlocked, self._address, mmap.MAP_SHARED | _MAP_FIXED)
            folder.reap(self.path)


def _aligned_gap(nbytes: int) -> int | None:
    """Where a mapping could use huge pages. It is only a hint, so another thread may take the place."""
    length = nbytes + _HUGE_PAGE
    address: int = _libc.mmap(None, length, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    if address == _MAP_FAILED:
        return None
    _libc.munmap(address, length)
    return address + -address % _HUGE_PAGE


def ask_for_huge_pages(descriptor: int, path: str, start: int, end: int) -> None:
    """For a stretch of a memory file that nothing has written to. The kernel may decline, and does before 6.1."""
    start, end = start + -start % _HUGE_PAGE, end - end % _HUGE_PAGE
    if start < end:
        for offset in range(start + _HUGE_PAGE - 1, end, _HUGE_PAGE):  # it passes over what is all hole
            os.pwrite(descriptor, b"\0", offset)
        mapping = Mapping(descriptor, path, end)
        _libc.madvise(mapping._address + start, end - start, _MADV_COLLAPSE)


def fill(descriptor: int, path: str, nbytes: int, source: NDArray[Any] | None) -> None:
    """Give the file all its pages now, so that a full filesystem is an error here and not a SIGBUS later."""
    if not nbytes:
        return
    with room_for(descriptor, nbytes, path):
        ask_for_huge_pages(descriptor, path, 0, nbytes)
        if source is not None and source.flags.c_contiguous:
            # Copying into the mapping would take a fault for every page.
            data, written = bytes_of(source), 0
            while written < nbytes:
                written += os.pwrite(descriptor, data[written:], written)
            return
        os.posix_fallocate(descriptor, 0, nbytes)
    if source is not None:
        np.ndarray(source.shape, source.dtype, np.asarray(Mapping(descriptor, path, nbytes)))[...] = source


def live() -> list[Mapping]:
    return [mapping for reference in _live.copy().values() if (mapping := reference()) is not None]


def let_go_of_all() -> None:
    for hook in before_letting_go:
        hook()
    for mapping in live():
        mapping.let_go()


@contextlib.contextmanager
def room_for(descriptor: int, nbytes: int, path: str) -> Iterator[None]:
    """Around the calls that add `nbytes` to a file: say what was wanted and what is free if they cannot."""
    before = os.fstatvfs(descriptor)
    free = before.f_bavail * before.f_frsize
    try:
        if before.f_blocks and nbytes > free:  # refuse at once, rather than fill the filesystem first
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        yield
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        message = f"{error.strerror}: {nbytes} bytes wanted, {free} bytes free"
        raise OSError(errno.ENOSPC, message, path) from None
