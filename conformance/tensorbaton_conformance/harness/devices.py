"""What `--device cuda` means for a run: the GPU, the checks that apply there, and how the run is recorded."""

import functools
from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from tensorbaton import _cuda
from tensorbaton._device import CPU, as_device

from .implementations import Description
from .results import Outcome, Status

STAND_IN = "stand-in"

_FORKS = "it forks a process that holds a storage, and CUDA does not survive a fork"
_OUTLIVES = "memory on a GPU ends with the process that made it"
_FILE = "it is about the file or mapping of a storage in host memory"
_MEANINGLESS_ON_A_GPU = {
    _FILE: "storage.raw_file storage.files storage.descriptor_free storage.full-filesystem-* "
    "storage.failed-attach-* storage.view-stays-inside",
    _FORKS: "storage.forked-* storage.pool-* storage.process-argument-*",
    _OUTLIVES: "storage.killed-creator-* storage.transfer-outlives-sender storage.churn-* "
    "storage.attacher-holds-name storage.memory-outlives-creator",
    "it measures the host's memory": "cached_op.memory-* cached_op.dropped-ops-* cached_op.clones-share-*",
}

BUSY_SOURCE = """
extern "C" __global__ void busy(double* out, long long turns) {
    if (blockIdx.x || threadIdx.x) return;
    double x = 0;
    for (long long turn = 0; turn < turns; turn++) x = x * 0.5 + 1;
    *out = x;
}
"""


def on_cpu(device: str) -> bool:
    return as_device(device) == CPU


def gpu_named(device: str) -> _cuda.Gpu:
    """Or a `RuntimeError` that says what is missing."""
    return _cuda.gpu(as_device(device), "this run")


@functools.cache
def recorded_device(device: str) -> str:
    """A CuPy that has not loaded NVIDIA's driver is not running on a GPU, whatever it says."""
    if on_cpu(device):
        return device
    gpu_named(device)
    loaded = Path("/proc/self/maps").read_text()
    return device if "/cupy_backends/" in loaded and "/libcuda.so" in loaded else STAND_IN


def device_obstacle(
    id: str, needs: Collection[str], gpu_only: bool, device: str, about: Description
) -> Outcome | None:
    """Why a check or a benchmark case does not run on this device."""
    if on_cpu(device) and not gpu_only:
        return None
    contract = id.partition(".")[0]
    if contract not in about.placeable and not (gpu_only and needs):
        return Outcome(Status.UNSUPPORTED, seen=f"nothing that it offers of {contract} takes device=")
    if on_cpu(device):
        return Outcome(Status.NOT_RUN, seen="it needs a GPU, and --device cuda")
    for reason, patterns in _MEANINGLESS_ON_A_GPU.items():
        if any(fnmatchcase(name, pattern) for name in (id, *needs) for pattern in patterns.split()):
            return Outcome(Status.UNSUPPORTED, seen=reason)
    return None


def busy_work(gpu: _cuda.Gpu) -> Callable[[int], _cuda.DeviceArray]:
    """A call that keeps the current stream busy for that many dependent multiply-adds, which end at 2."""
    out, launch = gpu.empty(1, np.float64), gpu.kernel(BUSY_SOURCE, "busy", 1)

    def queue(turns: int) -> _cuda.DeviceArray:
        with gpu.current():
            launch((out, np.int64(turns)))
        return out

    return queue
