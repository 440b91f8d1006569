"""Arrays that callers pass in: NumPy's, CuPy's, and any other library's through DLPack."""

import contextlib
import sys
from typing import Any

import numpy as np

from .._device import Device
from .._dlpack import host_view
from .device import gpu

_CUDA_MEMORY = (2, 13)  # DLPack's codes for plain and managed device memory


def on_gpu(value: object) -> bool:
    """Whether `value` is a CuPy array."""
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def as_array(value: Any, owner: str) -> Any:
    """A NumPy or CuPy array on the memory of `value`, ordered on the current stream; else `value` itself."""
    if isinstance(value, np.ndarray):
        return _unmasked(value, owner)
    if not hasattr(value, "__dlpack_device__") or on_gpu(value):
        return value
    if getattr(value, "requires_grad", False):  # PyTorch exports a parameter only without its history
        value = value.detach()
    kind, index = value.__dlpack_device__()
    if kind in _CUDA_MEMORY:
        return gpu(Device("cuda", index), owner).cupy.from_dlpack(value)
    if hasattr(value, "__array__"):  # quicker, and writable on any NumPy
        with contextlib.suppress(TypeError):  # as PyTorch raises for bfloat16
            return np.asarray(value)
    return host_view(value)


def _unmasked(value: Any, owner: str) -> Any:
    """The values behind a mask must never be taken for data."""
    if hasattr(value, "mask") and np.ma.is_masked(value):
        raise ValueError(f"{owner} cannot hold a mask: pass array.filled(value)")
    return np.asarray(value)


def to_host(value: Any, owner: str) -> Any:
    """As `as_array`, but a device array is copied to the host, once the current stream has written it."""
    array = as_array(value, owner)
    if not on_gpu(array):
        return array
    with gpu(Device("cuda", array.device.id), owner).current():
        return array.get()


def snapshot(array: Any) -> Any:
    """A copy of a NumPy or CuPy array, complete on return, so that any stream may read the one or write the other."""
    if not on_gpu(array):
        return array.copy()
    home = gpu(Device("cuda", array.device.id), "a copy")
    copy = home.copy(array)
    home.record().synchronize()
    return copy
