"""A strict stand-in for the part of CuPy that tensorbaton uses. What it shows is never a GPU result.

Its memory is apart from the host's and starts as NaN. Its streams run late: only when something waits for
them. Its pools hand a freed block straight to the next request. It has two devices.
Every name without an underscore is held against the real package by tests/systems/cupy.
"""

import numpy as _np

from . import _arrays, _machine, cuda
from ._arrays import ndarray
from ._kernels import RawKernel

__all__ = ["RawKernel", "cuda", "ndarray"]
__version__ = "0+stand.in"


def get_default_memory_pool():
    return _machine.device_pool


def empty(shape, dtype=float):
    return ndarray(shape, dtype)


def empty_like(prototype, dtype, order, *, shape):
    assert order == "C"
    return ndarray(shape, dtype)


def full(shape, fill_value, dtype=None):
    array = ndarray(shape, _np.asarray(fill_value, dtype).dtype)
    array.fill(fill_value)
    return array


def zeros(shape, dtype=float):
    return full(shape, 0, dtype)


def asarray(a, dtype=None):
    if isinstance(a, ndarray):
        return a if dtype in (None, a.dtype) else a.astype(dtype)
    host = _np.asarray(a, dtype)
    array = ndarray(host.shape, host.dtype)
    array.set(host.copy())
    return array


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else _np.asarray(a)


def from_dlpack(array):
    kind, index = array.__dlpack_device__()
    if kind != 2:
        raise TypeError("CPU arrays cannot be directly imported to CuPy.")
    with cuda.Device(index):
        return array.__dlpack__(stream=cuda.get_current_stream().ptr or 1)


def copyto(dst, src, casting="same_kind"):
    if not isinstance(dst, ndarray):
        raise TypeError(f"Unsupported type {type(dst)}")
    _arrays.later(lambda values: values, src, out=dst, casting=casting)


def take(a, indices, axis=None, out=None):
    return _arrays.later(lambda x, i: _np.take(x, i, axis, mode="wrap"), a, indices, out=out)


def moveaxis(a, source, destination):
    return a._derived(_np.moveaxis(a._raw, source, destination))


def stack(tup):
    return _arrays.later(lambda *parts: _np.stack(parts), *tup)


def vstack(tup):
    return _arrays.later(lambda *parts: _np.vstack(parts), *tup)


def tile(A, reps):
    return _arrays.later(lambda values: _np.tile(values, reps), A)


def _reduction(function):
    def reduce(a, axis=None, *, keepdims=False):
        return _arrays.later(lambda x: function(x, axis=axis, keepdims=keepdims), a)

    return reduce


sum, mean, max, min = map(_reduction, (_np.sum, _np.mean, _np.max, _np.min))
amax, amin = max, min  # their names before NumPy 1.25
