"""All the adding that segments do on the host. Each function has finished its work when it returns."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from . import tuning
from .memory import Array


class Sum(NamedTuple):
    """Each input times its factor, added in order, over the divisor. No factors means that all are 1."""

    inputs: list[Any]
    factors: list[float] | None
    divisor: float

    def part(self, start: int, stop: int) -> "Sum":
        return Sum([each[start:stop] for each in self.inputs], self.factors, self.divisor)


def weighted(inputs: list[Any], weights: list[float], average: bool) -> Sum:
    """Without the inputs of weight 0, which may hold anything."""
    if weights.count(1.0) == len(weights):  # the usual case, without the cost of a named tuple's `__new__`
        return tuple.__new__(Sum, (inputs, None, len(inputs) if average else 1))
    if 0.0 in weights:
        inputs = [each for each, weight in zip(inputs, weights, strict=True) if weight]
        weights = [weight for weight in weights if weight]
    if not weights or weights.count(weights[0] if average else 1.0) == len(weights):
        return Sum(inputs, None, len(inputs) if average else 1)
    if not average:
        return Sum(inputs, weights, 1)
    # Scaled by a power of two, which is exact, so that large weights cannot overflow the sum.
    exponent = math.frexp(max(weights))[1] + len(weights).bit_length()
    factors = [math.ldexp(weight, -exponent) for weight in weights]
    return Sum(inputs, factors, math.fsum(factors))


def combine(terms: Sum, out: Array, echo: Array | None = None) -> None:
    """Set `out` to the sum, which is made in float32 at least. `echo` gets finished values only."""
    block = tuning.BLOCK_BYTES // out.itemsize
    if len(out) > block:
        for start in range(0, len(out), block):
            part = slice(start, start + block)
            combine(terms.part(start, start + block), out[part], None if echo is None else echo[part])
        return
    inputs, factors, divisor = terms
    total = out if out.itemsize > 2 else np.empty(len(out), np.float32)
    if factors:
        inputs = [
            np.multiply(*pair, dtype=total.dtype) for pair in zip(_widened(inputs), factors, strict=True)
        ]
    elif inputs and inputs[0].itemsize == 2:
        inputs = _widened(inputs)
    if len(inputs) < 2:
        total[...] = inputs[0] if inputs else 0
    else:
        if total.nbytes < tuning.COPY_FIRST_BYTES:
            np.add(inputs[0], inputs[1], total)
        else:
            total[...] = inputs[0]
            np.add(total, inputs[1], total)
        for each in inputs[2:]:
            np.add(total, each, total)
    if divisor != 1:
        function, operand = _division(divisor, total.itemsize)
        function(total, operand, total)
    if total is not out:
        out[...] = total
    if echo is not None:
        echo[...] = out


def _widened(inputs: list[Array]) -> list[Array]:
    return [each.astype(np.float32) if each.itemsize == 2 else each for each in inputs]


@functools.lru_cache(maxsize=64)
def _division(divisor: float, itemsize: int) -> tuple[np.ufunc, Array]:
    """With an array, since converting a Python number costs NumPy as much as multiplying a small message."""
    if math.frexp(divisor)[0] == 0.5:  # only a power of two has an exact reciprocal
        return np.multiply, np.array(1 / divisor, f"f{itemsize}")
    return np.divide, np.array(divisor, f"f{itemsize}")
