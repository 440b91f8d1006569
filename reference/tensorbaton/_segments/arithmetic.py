"""All the copying and adding that segments do. Each function has finished its work when it returns."""

import functools

import numpy as np

from . import tuning
from .memory import Array


def copy(source: Array, target: Array, weight: float = 1.0) -> None:
    if weight == 1.0:
        target[...] = source
    else:
        np.multiply(source, weight, target, dtype=target.dtype)


def combine(inputs: list[Array], divisor: int, out: Array, echo: Array | None = None) -> None:
    """Set `out` to the sum of `inputs`, added in order, over `divisor`. `echo` gets finished values only."""
    block = tuning.BLOCK_BYTES // out.itemsize
    if len(out) > block:
        for start in range(0, len(out), block):
            part = slice(start, start + block)
            combine([each[part] for each in inputs], divisor, out[part], None if echo is None else echo[part])
        return
    if len(inputs) == 1:
        out[...] = inputs[0]
    else:
        np.add(inputs[0], inputs[1], out)
        for each in inputs[2:]:
            np.add(out, each, out)
    if divisor & (divisor - 1):
        np.divide(out, _operand(divisor, out.itemsize), out)
    elif divisor > 1:  # only a power of two has an exact reciprocal
        np.multiply(out, _operand(1 / divisor, out.itemsize), out)
    if echo is not None:
        echo[...] = out


@functools.cache
def _operand(value: float, itemsize: int) -> Array:
    """Converting a Python number costs NumPy as much as multiplying a small message."""
    return np.array(value, f"f{itemsize}")
