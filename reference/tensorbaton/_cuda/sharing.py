"""Device memory that other processes open through CUDA IPC.

CUDA counts no users: freeing a block that another process has open is undefined, and so is using one whose
process has ended. So its maker keeps a block for as long as it is wanted, and its users look before they use it.
"""

import collections
import contextlib
import os
import weakref
from collections.abc import Callable
from typing import NamedTuple

from .._process_tags import has_ended, own_tag
from .device import DeviceArray, Gpu


class Deed(NamedTuple):
    """All that it takes to open a block. It survives JSON as a list."""

    key: str  # handles may repeat once a block is freed
    handle: str
    nbytes: int
    device_index: int
    owner: str

    def is_void(self) -> bool:
        """Whether the process that made the block has ended."""
        return has_ended(self.owner)


# Collector callbacks change these, so they take no lock: each change is one atomic call.
_blocks: "weakref.WeakValueDictionary[str, Block]" = weakref.WeakValueDictionary()
_kept: collections.deque[tuple["Block", Callable[[], bool]]] = collections.deque()
os.register_at_fork(after_in_child=_kept.clear)


class Block:
    """It is freed, or closed, with the last reference to it."""

    def __init__(self, gpu: Gpu, memory: DeviceArray, deed: Deed) -> None:
        self.gpu, self.deed, self._memory = gpu, deed, memory
        self.address: int = memory.data.ptr
        _blocks[deed.key] = self

    @classmethod
    def create(cls, gpu: Gpu, nbytes: int) -> "Block":
        """Not zeroed."""
        release_unwanted()
        memory = gpu.allocate(nbytes)
        owner = own_tag()
        return cls(
            gpu, memory, Deed(os.urandom(16).hex(), gpu.export(memory).hex(), nbytes, gpu.index, owner)
        )

    @classmethod
    def open(cls, gpu: Gpu, deed: Deed, label: str) -> "Block":
        if block := _blocks.get(deed.key):  # a process cannot open its own handle
            if block.gpu is not gpu:
                raise ValueError(
                    f"{label} is on cuda:{block.gpu.index} in this process, not cuda:{gpu.index}"
                )
            return block
        try:
            return cls(gpu, gpu.open(bytes.fromhex(deed.handle), deed.nbytes), deed)
        except gpu.cupy.cuda.runtime.CUDARuntimeError as error:
            raise RuntimeError(
                f"{label} cannot be opened on cuda:{gpu.index} ({error}): CUDA IPC needs its maker to be "
                "running, on this GPU or on one that this GPU has peer access to"
            ) from None

    def bytes(self, holder: object = None) -> DeviceArray:
        """The array and its views keep the block alive, or else `holder`, which must do so."""
        cuda = self.gpu.cupy.cuda
        memory = cuda.UnownedMemory(self.address, self.deed.nbytes, holder or self, self.gpu.index)
        return self.gpu.cupy.ndarray((self.deed.nbytes,), "uint8", cuda.MemoryPointer(memory, 0))

    def keep_while(self, wanted: Callable[[], bool]) -> None:
        """Hold the block until `release_unwanted` finds that no other process wants it."""
        _kept.append((self, wanted))


def release_unwanted() -> None:
    with contextlib.suppress(IndexError):
        for _ in range(len(_kept)):
            kept, wanted = _kept.popleft(), True
            try:
                wanted = kept[1]()
            finally:
                if wanted:
                    _kept.append(kept)


def finish_all_streams(gpu: Gpu) -> None:
    with gpu.current():
        gpu.cupy.cuda.runtime.deviceSynchronize()
