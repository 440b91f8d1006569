"""The suite's own use of a GPU. It goes straight to CuPy, so that it trusts nothing of what it checks."""

from .device import (
    STAND_IN,
    Gpu,
    cuda_has_started,
    device_name,
    gpu_named,
    on_cpu,
    recorded_device,
    start_device,
)
from .wrapping import on_device

__all__ = [
    "STAND_IN",
    "Gpu",
    "cuda_has_started",
    "device_name",
    "gpu_named",
    "on_cpu",
    "on_device",
    "recorded_device",
    "start_device",
]
