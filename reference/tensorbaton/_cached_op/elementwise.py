"""Element-wise steps for which NumPy has no ufunc. Like a ufunc, each has an expression in `gpu.fusion`."""

import numpy as np

from .backend import Array


def select(condition: Array, x: Array, y: Array, *, out: Array) -> None:
    out[...] = np.where(condition, x, y)


def round_to_float16(x: Array, *, out: Array) -> None:
    out[...] = x.astype(np.float16)


def round_to_bfloat16(x: Array, *, out: Array) -> None:
    import ml_dtypes  # which few graphs need

    out[...] = x.astype(ml_dtypes.bfloat16)
