"""The device layer: the only code that imports CuPy, and only once a GPU is asked for."""

from .arrays import as_array, on_gpu, snapshot, to_host
from .device import DeviceArray, Gpu, finish_device_work, gpu

__all__ = [
    "DeviceArray",
    "Gpu",
    "as_array",
    "finish_device_work",
    "gpu",
    "on_gpu",
    "snapshot",
    "to_host",
]
