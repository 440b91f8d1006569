"""The layout of a map on a GPU: how arrays get there, and from there to whoever asks."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .. import _cuda
from .._device import CPU, Device
from .._scopes import current_device
from .layout import Indices, Layout

_CUPY_DTYPES = "?bhilqBHILQefdFD"


class _Staged(NamedTuple):
    """What the map holds in place of an array."""

    array: _cuda.DeviceArray
    ready: Any  # the event that follows the copy into it
    nbytes: int
    peeked: bool = False

    def copy(self) -> "_Staged":
        """A peek asks under the map's lock, so the copying itself is left for later."""
        return self._replace(peeked=True)


class GpuLayout(Layout):
    def __init__(self, device: Device, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._device = device
        for dtype in self.dtypes:
            if dtype.char not in _CUPY_DTYPES or not dtype.isnative:
                raise ValueError(f"{self.owner}: a GPU holds numbers in native byte order, not {dtype}")

    def wanted(self, indices: Indices) -> tuple[int, ...]:
        destination = current_device()
        if destination and destination not in (CPU, self._device):  # refused now, before anything is taken
            _cuda.gpu(destination, self.owner)
        return self.positions(indices)

    def blank(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        return _cuda.gpu(self._device, self.owner).empty(shape, dtype)

    def landed(self, positions: Iterable[int], arrays: list[Any]) -> Any:
        return self.result(positions, list(map(self._landed, arrays)))

    def _landed(self, staged: _Staged) -> Any:
        gpu, destination = _cuda.gpu(self._device, self.owner), current_device() or self._device
        array = gpu.lend(staged.array, staged.ready)
        if destination == CPU:
            return _cuda.to_host(array, self.owner)
        if destination != self._device:
            other = _cuda.gpu(destination, self.owner)
            return other.lend(*other.upload(array))
        return gpu.copy(array) if staged.peeked else array

    def _array(self, value: Any, position: int, copy: bool) -> Any:
        gpu = _cuda.gpu(self._device, self.owner)
        array = super()._array(value, position, copy=False)
        if not gpu.holds(array):
            return _Staged(*gpu.upload(array), array.nbytes)
        if copy:  # another library's stream may write to its array as soon as the put returns
            array = gpu.copy(array) if array is value else _cuda.snapshot(array)
        return _Staged(array, gpu.record(), array.nbytes)

    def _adopted(self, value: Any) -> Any:
        array = _cuda.as_array(value, self.owner)
        return array if _cuda.on_gpu(array) else np.asarray(array)
