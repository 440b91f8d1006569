"""Matrix products straight from cuBLAS.

`cupy.matmul` works out its arguments on every call, copies strided operands, and rounds to TF32 when the
environment has CUPY_TF32. This is always float32.
"""

from collections.abc import Callable

import numpy as np

from .device import DeviceArray, Gpu

_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)


def product(gpu: Gpu, left: DeviceArray, right: DeviceArray, out: DeviceArray) -> Callable[[], None]:
    """A call that queues `out = left @ right`, for float32 matrices or equally long stacks of them.

    Rows must be contiguous, or in `left` and `right` columns. The caller keeps the arrays alive.
    """
    cublas, handle = gpu.cupy.cuda.cublas, gpu.cupy.cuda.get_cublas_handle
    # cuBLAS is column-major, so it is asked for the transpose: right.T @ left.T
    (turn_a, *a), (turn_b, *b), (turn_c, *c) = map(_layout, (right, left, out))
    assert not turn_c
    turns = [cublas.CUBLAS_OP_T if turn else cublas.CUBLAS_OP_N for turn in (turn_a, turn_b)]
    lengths = out.shape[-1], out.shape[-2], left.shape[-1]
    count = len(out) if out.ndim == 3 else 1
    arguments = (*turns, *lengths, _ONE.ctypes.data, *a, *b, _ZERO.ctypes.data, *c, count)
    multiply = cublas.sgemmStridedBatched
    return lambda: multiply(handle(), *arguments)  # the handle is the thread's


def _layout(matrices: DeviceArray) -> tuple[bool, int, int, int]:
    """Whether columns are the contiguous lines; the address; the distances between lines and matrices."""
    rows, columns = matrices.shape[-2:]
    between, down, across = [0, *(stride // 4 for stride in matrices.strides)][-3:]
    if columns == 1 or across == 1:
        return False, matrices.data.ptr, down if rows > 1 else columns, between
    assert rows == 1 or down == 1
    return True, matrices.data.ptr, across, between
