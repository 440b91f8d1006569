"""The only code that touches a device's memory or picks an array library.

Plans are made with NumPy on the host whatever the device. They name functions that CuPy has too.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._device import Device, require_memory

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

FLOAT = np.dtype(np.float32)
ALIGNMENT = 64  # the same in every workspace, so that vector loops round the same way


class Backend:
    def __init__(self, device: Device, owner: str) -> None:
        self._device, self._owner = device, owner

    def function(self, function: Callable[..., object]) -> Callable[..., object]:
        """This device's form of a NumPy function."""
        return function

    def constant(self, array: Array) -> Array:
        """This device's form of a read-only host array."""
        return array

    def allocate(self, nbytes: int) -> Array:
        require_memory(self._device, self._owner)
        memory = np.empty(nbytes + ALIGNMENT, np.uint8)
        return memory[-memory.ctypes.data % ALIGNMENT :][:nbytes]

    def view(self, memory: Array, offset: int, shape: Shape, strides: Shape) -> Array:
        return np.ndarray(shape, FLOAT, memory, offset, strides)

    def write(self, view: Array, values: Array) -> None:
        view[...] = values

    def read(self, view: Array) -> Array:
        return view.copy()
