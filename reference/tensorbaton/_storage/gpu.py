"""A storage on a GPU. Its file holds a deed to the memory, and is named, held and sent like any other."""

import fcntl
import json
import os
from typing import Any

import numpy as np

from .. import _cuda
from .._cuda import DeviceArray
from .._cuda.sharing import Block, Deed, finish_all_streams, release_unwanted
from .._device import Device
from .._errors import PeerLost
from . import folder
from .mappings import Mapping

_DTYPE_CODES = "?bhilqBHILQefdFD"


def require_gpu_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.char not in _DTYPE_CODES or not dtype.isnative:
        raise TypeError(f"a storage on a GPU holds booleans or numbers in native byte order, not {dtype}")


class GpuMapping(Mapping):
    """The base of every array on the block, which is opened on first use: unpickling must not fail."""

    _block: Block | None = None
    _probe: Any = None  # in the maker: the file, opened without a lock

    def __init__(self, descriptor: int, path: str, device: Device | None = None) -> None:
        self.deed = Deed(*json.loads(os.pread(descriptor, 4096, 0)))
        self.device = device or Device("cuda", self.deed.device_index)
        self._label = f"shared storage {os.path.basename(path)!r}"
        super().__init__(descriptor, path, 0, holds=True)
        self.nbytes = self.deed.nbytes

    @classmethod
    def create(cls, descriptor: int, path: str, device: Device, nbytes: int, source: Any) -> "GpuMapping":
        """Zeros, or a copy of `source`, complete on return."""
        gpu = _cuda.gpu(device, f"shared storage {os.path.basename(path)!r}")
        block = Block.create(gpu, nbytes)
        with gpu.current():
            if source is None:
                block.bytes().fill(0)
            else:
                gpu.write(gpu.view(block.bytes(), 0, source.shape, source.dtype), source)
            gpu.current_stream().synchronize()
        os.pwrite(descriptor, json.dumps(block.deed).encode(), 0)
        folder.mark_as_deed(descriptor)
        mapping = cls(descriptor, path)
        mapping._block, mapping._probe = block, os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
        return mapping

    def require_usable(self) -> _cuda.Gpu:
        if self._probe is None and self.deed.is_void():
            raise PeerLost(
                f"{self._label} on {self.device} is gone: memory on a GPU ends with the process that made it, "
                "and that process has ended"
            )
        return _cuda.gpu(self.device, self._label)

    def array(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], offset: int = 0, strides: Any = None
    ) -> DeviceArray:
        gpu = self.require_usable()
        self._block = self._block or Block.open(gpu, self.deed, self._label)
        return gpu.view(self._block.bytes(self), offset, shape, dtype, strides)

    @property
    def start(self) -> int:
        assert self._block
        return self._block.address

    def has_device_address(self, address: int) -> bool:
        return self._block is not None and 0 <= address - self._block.address < self.nbytes

    def finish_writes(self) -> None:
        if self._block and self._block.gpu.process == os.getpid():
            finish_all_streams(self._block.gpu)

    def let_go(self) -> None:
        self.finish_writes()
        super().let_go()

    def _release(self) -> None:
        path, probe = self.path, self._probe
        if self._block and probe is not None:
            self._block.keep_while(lambda: _is_held(probe, path))
        self._block = None  # closed before the maker can see that the hold has gone
        super()._release()
        release_unwanted()


def _is_held(probe: int, path: str) -> bool:
    """Closes `probe` once the answer is no. A file whose name someone removed may still have holders."""
    folder.reap(path)
    if os.fstat(probe).st_nlink:
        return True
    try:
        fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    os.close(probe)
    return False
