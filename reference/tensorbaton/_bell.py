"""Sleeping, waking and memory ordering between processes, on POSIX semaphores.

A semaphore in shared memory costs no descriptor, never fills up, and makes no system call unless someone sleeps.
"""

import ctypes
import os
import time

import numpy as np
from numpy.typing import NDArray

BELL_BYTES = 64

_quick = ctypes.PyDLL(None)  # for calls that never block, and so may keep the interpreter lock
_post, _try_wait = _quick.sem_post, _quick.sem_trywait
_libc = ctypes.CDLL(None)
_Timespec = ctypes.c_long * 2


class Bell:
    """Tells a sleeper to look again. It carries no news itself, so a ring too many does no harm."""

    def __init__(self, memory: NDArray[np.uint8], *, new: bool) -> None:
        self._semaphore = ctypes.byref(ctypes.c_char.from_buffer(memory.data))
        if new:
            _quick.sem_init(self._semaphore, 1, 0)

    @classmethod
    def private(cls) -> "Bell":
        return cls(np.zeros(BELL_BYTES, np.uint8), new=True)

    def ring(self) -> None:
        _try_wait(self._semaphore)  # so that rings nobody heard do not pile up
        _post(self._semaphore)

    def rang(self) -> bool:
        return not _try_wait(self._semaphore)

    def wait(self, seconds: float) -> bool:
        """Sleep until it rings, a signal arrives, or the time is up."""
        if hasattr(_libc, "sem_clockwait"):  # from glibc 2.30; the wall clock can be set back
            return not _libc.sem_clockwait(
                self._semaphore, time.CLOCK_MONOTONIC, _after(time.CLOCK_MONOTONIC, seconds)
            )
        return not _libc.sem_timedwait(self._semaphore, _after(time.CLOCK_REALTIME, seconds))


def _after(clock: int, seconds: float) -> object:
    return _Timespec(*divmod(time.clock_gettime_ns(clock) + int(seconds * 1e9), 10**9))


_fence = Bell.private()._semaphore

# x86 keeps writes in order and reads in order. Only a read that follows a write needs a fence there.
WEAK_ORDER = os.uname().machine != "x86_64"


def fence() -> None:
    """Keep memory accesses from crossing this point: a release, then an acquire."""
    _post(_fence)
    _try_wait(_fence)
