"""Column-major, on addresses, and as particular about leading dimensions as the library is."""

import ctypes as _ctypes
import threading as _threading

import numpy as _np

from .. import _machine

CUBLAS_OP_N, CUBLAS_OP_T = 0, 1


def _handle():
    return _threading.get_native_id() * _machine.DEVICES + _machine.thread.device


def _matrices(address, rows, columns, leading, stride, count, transposed=False):
    if transposed:
        return _matrices(address, columns, rows, leading, stride, count).swapaxes(1, 2)
    block = _machine.block_at(address)
    if leading < rows or not block or block.device != _machine.thread.device:
        raise RuntimeError("CUBLAS_STATUS_INVALID_VALUE")
    strides = (4 * stride, 4, 4 * leading)
    return _np.ndarray((count, rows, columns), _np.float32, block.bytes, address - block.address, strides)


def sgemmStridedBatched(
    handle,
    transa,
    transb,
    m,
    n,
    k,
    alpha,
    A,
    lda,
    strideA,
    B,
    ldb,
    strideB,
    beta,
    C,
    ldc,
    strideC,
    batchCount,
):
    if handle != _handle():
        raise RuntimeError("the handle belongs to another thread or device")
    a = _matrices(A, m, k, lda, strideA, batchCount, transa)
    b = _matrices(B, k, n, ldb, strideB, batchCount, transb)
    c = _matrices(C, m, n, ldc, strideC, batchCount)
    scale, kept = (_ctypes.c_float.from_address(number).value for number in (alpha, beta))
    _machine.counts["products"] += 1
    _machine.current_queue().add(lambda: _np.copyto(c, scale * (a @ b) + (kept * c if kept else 0)))
