"""Operators that count, look up or choose."""

import math

import numpy as np

from ..._cached_op.backend import FLOAT, Array
from ..._cached_op.elementwise import select
from ..._cached_op.planner import Planner
from ..attributes import Attrs
from . import expect

MAX_COUNT = 2**24  # float32 holds every whole number up to this


def settle_arange(a: Attrs) -> None:
    if a.stop is None:
        a.start, a.stop = 0.0, a.start
    steps = (a.stop - a.start) / a.step if a.step else 0
    if not steps > 0:
        raise ValueError(f"there is no number from {a.start} to {a.stop} in steps of {a.step}")
    if steps * a.repeat > MAX_COUNT:
        raise ValueError(f"the range has {steps * a.repeat:.0f} numbers, and the limit is {MAX_COUNT}")
    a.count = math.ceil(steps)


def arange(plan: Planner, a: Attrs) -> Array:
    def numbers() -> Array:
        values = FLOAT.type(a.start) + np.arange(a.count, dtype=FLOAT) * FLOAT.type(a.step)
        return values.astype(a.dtype).repeat(a.repeat)

    return plan.prepared("numbers", numbers)


def settle_embedding(a: Attrs) -> None:
    if a.input_dim > MAX_COUNT:
        raise ValueError(f"input_dim is {a.input_dim}, and the limit is {MAX_COUNT}")


def embedding(plan: Planner, a: Attrs, indices: Array, weight: Array) -> Array:
    """As in MXNet, an index loses its fraction, and one outside the table gives the nearest row."""
    expect.shape(weight, (a.input_dim, a.output_dim), "a weight")
    rows = plan.apply(np.minimum, plan.apply(np.fmax, indices, 0.0), a.input_dim - 1.0)  # NaN becomes 0
    out = plan.empty((*indices.shape, a.output_dim))
    plan.call(_take_rows, plan.contiguous(weight), rows, out)
    return out


def _take_rows(table: Array, rows: Array, out: Array) -> None:
    np.take(table, rows.astype(np.intp), axis=0, out=out)


def where(plan: Planner, a: Attrs, condition: Array, x: Array, y: Array) -> Array:
    expect.shape(y, x.shape, "y")
    if condition.shape not in (x.shape, x.shape[:1]):
        raise ValueError(f"expected a condition of shape {x.shape} or {x.shape[:1]}, not {condition.shape}")
    return plan.apply(select, condition[..., *[None] * (x.ndim - condition.ndim)], x, y)
