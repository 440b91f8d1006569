"""NVIDIA's driver, called directly: for what CuPy cannot ask without starting CUDA, or does not offer."""

import ctypes
import functools
import os
from typing import Any

LIBRARY = "libcuda.so.1"


@functools.cache
def library(path: str = LIBRARY, keep_gil: bool = False) -> Any:
    """One that this process has loaded already, or else an `OSError`."""
    return (ctypes.PyDLL if keep_gil else ctypes.CDLL)(path, os.RTLD_NOLOAD)


def require_success(status: int, name: str) -> None:
    if status:
        text = ctypes.c_char_p()
        if not name.startswith("cublas"):
            library().cuGetErrorName(status, ctypes.byref(text))
        raise RuntimeError(f"{name} failed with {text.value.decode() if text.value else f'status {status}'}")


def call(name: str, *arguments: object, path: str = LIBRARY) -> None:
    require_success(getattr(library(path), name)(*arguments), name)


def cuda_has_started() -> bool:
    """Whether any library has started CUDA in this process, so that a fork would find it unusable."""
    try:
        return not library().cuDeviceGetCount(ctypes.byref(ctypes.c_int()))
    except OSError:
        return False


def thread_has_context() -> bool:
    """Whether this thread has used CUDA."""
    context = ctypes.c_void_p()
    return cuda_has_started() and not library().cuCtxGetCurrent(ctypes.byref(context)) and bool(context)


def gpu_has_context(index: int) -> bool:
    """Whether this process has used that GPU."""
    flags, active = ctypes.c_uint(), ctypes.c_int()
    call("cuDevicePrimaryCtxGetState", index, ctypes.byref(flags), ctypes.byref(active))
    return bool(active.value)
