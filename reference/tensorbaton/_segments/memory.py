"""Where buffers are allocated and how they are shared.

Shared memory is a memfd: it has no name to leave behind, and reaches other ranks as a descriptor.
"""

import contextlib
import ctypes
import os
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._cuda.sharing import Deed
from .._storage.mappings import Mapping, ask_for_huge_pages
from .plan import Plan

Array: TypeAlias = NDArray[Any]

# Not os.memfd_create, which builds of Python for old C libraries, such as conda's, leave out.
_libc = ctypes.CDLL(None, use_errno=True)
_MFD_CLOEXEC = 1

_CACHE_LINE = 64
_STEP_BYTES = 64 * 1024 * 1024  # other ranks allocate at the same time, so look again after each step
_HEADROOM_BYTES = 16 * 1024 * 1024
# By the controller named in /proc/self/cgroup: the folder, the limit's file, the unreclaimable counters.
_CGROUPS = {
    "": ("/sys/fs/cgroup", "memory.max", ("anon", "shmem")),
    "memory": ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


def _counters(path: Path) -> dict[str, int]:
    return {name: int(value) for name, value, *_ in map(str.split, path.read_text().splitlines())}


def _available_bytes() -> int:
    system = _counters(Path("/proc/meminfo"))
    available = 1024 * (system["MemAvailable:"] + system["SwapFree:"])
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controller, own = line.split(":", 2)
        if controller in _CGROUPS:
            root, limit_file, counters = _CGROUPS[controller]
            for group in (Path(own), *Path(own).parents):
                with contextlib.suppress(OSError, ValueError, KeyError):  # not visible, or without a limit
                    limit = int(Path(f"{root}{group}", limit_file).read_text())
                    if limit < 2**62:
                        used = _counters(Path(f"{root}{group}", "memory.stat"))
                        available = min(available, limit - sum(used[name] for name in counters))
    return available


def _require(nbytes: int) -> None:
    """The kernel never refuses memory to a memfd: it kills a process instead. So ask before taking it."""
    if nbytes + _HEADROOM_BYTES > (available := _available_bytes()):
        raise MemoryError(f"{nbytes} more bytes of memory are needed, and {available} are available")


class MemoryHandle:
    """A descriptor of shared memory, closed when the last reference to it goes."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def __del__(self) -> None:
        os.close(self.descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        """For the arguments of a spawned process."""
        from multiprocessing.reduction import DupFd

        return _adopted, (DupFd(self.descriptor),)

    @classmethod
    def create(cls, nbytes: int) -> "MemoryHandle":
        if (descriptor := _libc.memfd_create(b"tensorbaton-segment", _MFD_CLOEXEC)) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        handle = cls(descriptor)
        os.ftruncate(handle.descriptor, nbytes)
        return handle

    def reserve(self, start: int, nbytes: int) -> None:
        for done in range(0, nbytes, _STEP_BYTES):
            _require(nbytes - done)
            at, step = start + done, min(_STEP_BYTES, nbytes - done)
            ask_for_huge_pages(self.descriptor, "segment memory", at, at + step)
            os.posix_fallocate(self.descriptor, at, step)

    def write(self, data: bytes) -> None:
        with open(self.descriptor, "wb", closefd=False) as file:
            file.write(data)

    def read(self) -> bytes:
        """Without the descriptor's position, which other processes share."""
        return self.map().tobytes()

    def map(self) -> Array:
        return np.asarray(Mapping(self.descriptor, "segment memory", os.fstat(self.descriptor).st_size))


def _adopted(duplicate: Any) -> MemoryHandle:
    return MemoryHandle(duplicate.detach())


class Buffers:
    """One rank's message slots, and room for its slice of a shared average. A slot costs nothing until used."""

    deed: Deed | None = None  # what other ranks open them by, on a GPU

    def __init__(self, plan: Plan, slots: int, memory: Array, handle: MemoryHandle | None = None) -> None:
        self.handle, self.slot_count = handle, slots
        self.nbytes = memory.nbytes
        self._stride = self._slot_bytes(plan)
        self._reserved: set[int] = set()
        starts = range(0, slots * self._stride, self._stride)
        self.slots = [memory[start : start + plan.buffer_bytes].view(plan.dtype) for start in starts]
        self.slice = memory[slots * self._stride :].view(plan.dtype)

    @staticmethod
    def _slot_bytes(plan: Plan) -> int:
        return -(-plan.buffer_bytes // _CACHE_LINE) * _CACHE_LINE

    @classmethod
    def shared(cls, plan: Plan, slots: int) -> "Buffers":
        """This rank's own buffers, which others attach through `handle`."""
        slots_bytes, slice_bytes = slots * cls._slot_bytes(plan), plan.slice_size * plan.dtype.itemsize
        _require(plan.buffer_bytes + slice_bytes)
        handle = MemoryHandle.create(slots_bytes + slice_bytes)
        handle.reserve(slots_bytes, slice_bytes)
        buffers = cls(plan, slots, handle.map(), handle)
        buffers.writable(0)
        return buffers

    @classmethod
    def attached(cls, plan: Plan, slots: int, handle: MemoryHandle) -> "Buffers":
        """The buffers of another rank on this host."""
        return cls(plan, slots, handle.map())

    @classmethod
    def private(cls, plan: Plan, slots: int) -> "Buffers":
        """Where the messages of a rank on another host arrive."""
        return cls(plan, slots, np.empty(slots * cls._slot_bytes(plan), np.uint8))

    def open(self) -> None:
        """Fail now if another rank's slots cannot be read. On the host they are mapped already."""

    def writable(self, slot: int) -> Array:
        """The slot, with memory behind it."""
        if slot not in self._reserved:
            if self.handle is None:
                _require(self._stride)
            else:
                self.handle.reserve(slot * self._stride, self._stride)
            self._reserved.add(slot)
        return self.slots[slot]

    def outgoing(self, slot: int, count: int) -> Array:
        """A message in host memory, for MPI to send."""
        return self.slots[slot][:count]

    def incoming(self, slot: int, count: int) -> Array:
        """Host memory for MPI to receive a message in. Pass it to `arrived` once it is full."""
        return self.writable(slot)[:count]

    def arrived(self, slot: int, staged: Array) -> None:
        """On the host, it is in its slot already."""
