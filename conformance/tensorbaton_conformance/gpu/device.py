"""The GPU that `--device` names."""

import ctypes
import functools
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tensorbaton

STAND_IN = "stand-in"

BUSY_SOURCE = """
extern "C" __global__ void busy(double* out, long long turns) {
    if (blockIdx.x || threadIdx.x) return;
    double x = 0;
    for (long long turn = 0; turn < turns; turn++) x = x * 0.5 + 1;
    *out = x;
}
"""


class Gpu:
    """Its calls make it the thread's current GPU and leave it so, because going back would start GPU 0."""

    def __init__(self, index: int) -> None:
        self.index = index
        try:
            import cupy

            self.cupy = cupy
            self.use()
            cupy.cuda.runtime.free(0)  # makes the context
        except ImportError as error:
            problem = f"CuPy cannot be imported ({error}); install tensorbaton[cuda12] or tensorbaton[cuda13]"
            raise RuntimeError(f"this run cannot allocate on cuda:{index}: {problem}") from None
        except RuntimeError as error:
            problem = f"there is no usable NVIDIA driver, or no such GPU ({error})"
            raise RuntimeError(f"this run cannot allocate on cuda:{index}: {problem}") from None

    def use(self) -> Any:
        """Returns the `cupy` module."""
        self.cupy.cuda.runtime.setDevice(self.index)
        return self.cupy

    def new_stream(self) -> Any:
        """One that no other stream waits for."""
        return self.use().cuda.Stream(non_blocking=True)

    def current_stream(self) -> Any:
        return self.use().cuda.get_current_stream()

    def upload(self, values: NDArray[Any]) -> Any:
        """Complete on return."""
        array = self.use().empty(values.shape, values.dtype)
        array.set(np.array(values, order="C"))
        self.current_stream().synchronize()
        return array

    def adopt(self, array: Any) -> Any:
        """A CuPy array on the memory of any library's."""
        return array if isinstance(array, self.use().ndarray) else self.cupy.from_dlpack(array)

    def download(self, array: Any) -> NDArray[Any]:
        values: NDArray[Any] = self.adopt(array).get()
        return values

    def finish(self) -> None:
        """Wait for every stream."""
        self.use().cuda.runtime.deviceSynchronize()

    def busy(self, turns: int) -> Any:
        """Keep the current stream busy for that many dependent multiply-adds. The array returned ends at 2."""
        self.use()
        kernel, out = self._busy_kernel
        kernel((1,), (1,), (out, np.int64(turns)))
        return out

    @functools.cached_property
    def _busy_kernel(self) -> tuple[Any, Any]:
        return self.cupy.RawKernel(BUSY_SOURCE, "busy"), self.cupy.empty(1, np.float64)


gpu_numbered = functools.cache(Gpu)


@functools.cache
def _parsed(device: str) -> tensorbaton.Device:
    with tensorbaton.device_scope(device):
        return tensorbaton.current_device() or tensorbaton.Device("cpu")


def on_cpu(device: str) -> bool:
    return _parsed(device).kind == "cpu"


def gpu_named(device: str) -> Gpu:
    """Or a `RuntimeError` that says what is missing."""
    return gpu_numbered(_parsed(device).index)


def start_device(device: str) -> None:
    """Start CUDA if the run needs it. That takes seconds, mostly asleep, so do it before watching for a hang."""
    if not on_cpu(device):
        gpu_named(device)


def cuda_has_started() -> bool:
    """Whether a fork of this process would find CUDA unusable. Any call through CuPy would start it."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return not driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int()))


@functools.cache
def recorded_device(device: str) -> str:
    """A CuPy that has not loaded NVIDIA's driver is not running on a GPU, whatever it says."""
    if on_cpu(device):
        return device
    gpu_named(device)
    loaded = Path("/proc/self/maps").read_text()
    return device if "/cupy_backends/" in loaded and "/libcuda.so" in loaded else STAND_IN


def device_name(device: str) -> str:
    """The model of a GPU."""
    if recorded_device(device) == STAND_IN:
        return STAND_IN
    gpu = gpu_named(device)
    return str(gpu.cupy.cuda.runtime.getDeviceProperties(gpu.index)["name"].decode())
