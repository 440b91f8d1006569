"""A convolution's matrix products, cut into the pieces that BLAS is fastest on."""

import functools
import math
from collections.abc import Callable

import numpy as np

from ..._cached_op import blas, tuning
from ..._cached_op.backend import FLOAT, Array, Shape
from ..._cached_op.planner import Planner, is_constant


def panels_of(plan: Planner, tag: str, matrices: Callable[..., Array], shape: Shape, *arrays: Array) -> Array:
    """Matrices of that shape, prepared as (..., panel, row, column of the panel).

    `matrices(columns, *arrays)` gives a slice of their columns. A few at a time stay in the cache.
    """
    *stack, inner, columns = shape
    width = tuning.PANEL_COLUMNS if _is_cut_up(plan, inner, columns) else columns
    is_shared_out = math.prod(shape) >= tuning.LARGE_WEIGHTS and all(map(is_constant, arrays))

    def cut(*values: Array) -> Array:
        # Like the weights, which lie on the GPU if they come with each call there.
        panels = np.empty_like(values[0], FLOAT, "C", shape=(*stack, columns // width, inner, width))

        def fill(start: int) -> None:
            panel, column = divmod(start, width)
            part = slice(start, start + tuning.PANEL_COLUMNS)
            panels[..., panel, :, column : column + tuning.PANEL_COLUMNS] = matrices(part, *values)

        fills = [functools.partial(fill, start) for start in range(0, columns, tuning.PANEL_COLUMNS)]
        (blas.side_by_side if is_shared_out else blas.in_order)(fills)
        return panels

    return plan.prepared(tag, cut, *arrays)


def multiply(plan: Planner, left: Array, panels: Array, out: Array) -> Array:
    count, inner, width = panels.shape[-3:]
    if not _is_cut_up(plan, inner, count * width):
        return plan.matmul(left, panels[..., 0, :, :], out)
    stack, rows = left.shape[:-2], left.shape[-2]
    even = math.ceil(rows / math.ceil(rows / tuning.strip_rows(inner)))
    whole = rows - rows % even
    for start, stop, height in ((0, whole, even), (whole, rows, rows - whole)):
        if height:
            strips = left[..., start:stop, :].reshape(*stack, -1, 1, height, inner)
            pieces = out[..., start:stop, :].reshape(*stack, -1, height, count, width).swapaxes(-2, -3)
            plan.matmul(strips, np.expand_dims(panels, -4), pieces)
    return out


def mix_rows(plan: Planner, small: Array, wide: Array) -> Array:
    """`small @ wide`."""
    width = math.gcd(wide.shape[1], tuning.MIXED_COLUMNS)
    if width < tuning.PANEL_COLUMNS or not blas.skips_packing():
        return plan.matmul(small, wide)
    out = plan.empty((len(small), wide.shape[1]))
    plan.matmul(small, *(each.reshape(len(each), -1, width).swapaxes(0, 1) for each in (wide, out)))
    return out


def _is_cut_up(plan: Planner, inner: int, columns: int) -> bool:
    return not plan.for_gpu and tuning.suits_panels(inner, columns) and blas.skips_packing()
