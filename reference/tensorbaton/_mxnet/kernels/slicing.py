"""Operators that cut arrays apart, as views, and those that join them."""

import itertools
from collections.abc import Sequence

import numpy as np

from ..._cached_op.backend import Array
from ..._cached_op.planner import Planner, along, resized
from ..attributes import Attrs
from . import expect
from .arithmetic import mismatch


def concat(plan: Planner, a: Attrs, *parts: Array) -> Array:
    return joined(plan, parts, expect.axis(a.dim, parts[0].ndim))


def stack(plan: Planner, a: Attrs, *parts: Array) -> Array:
    for part in parts:
        expect.shape(part, parts[0].shape, "every input")
    axis = expect.axis(a.axis, parts[0].ndim + 1)
    return joined(plan, [np.expand_dims(part, axis) for part in parts], axis)


def joined(plan: Planner, parts: Sequence[Array], axis: int) -> Array:
    first = parts[0]
    for part in parts:
        if part.ndim != first.ndim or resized(part.shape, axis, 0) != resized(first.shape, axis, 0):
            problem = (
                f"expected shapes that differ only along axis {axis}, not {first.shape} and {part.shape}"
            )
            raise mismatch(plan, problem)
    edges = [0, *itertools.accumulate(part.shape[axis] for part in parts)]
    out = plan.empty(resized(first.shape, axis, edges[-1]), first)
    for part, (start, stop) in zip(parts, itertools.pairwise(edges), strict=True):
        plan.copy(along(out, axis, start, stop), part)
    return out


def settle_split(a: Attrs) -> None:
    expect.modest(num_outputs=(a.num_outputs,))


def split(plan: Planner, a: Attrs, x: Array) -> list[Array]:
    axis = expect.axis(a.axis, x.ndim)
    length, rest = divmod(x.shape[axis], a.num_outputs)
    if rest or (a.squeeze_axis and length != 1):
        wanted = a.num_outputs if a.squeeze_axis else f"a multiple of {a.num_outputs}"
        raise ValueError(f"expected axis {axis} to be {wanted} long, not {x.shape[axis]}")
    parts = np.split(x, a.num_outputs, axis)
    return [np.atleast_1d(part.squeeze(axis)) for part in parts] if a.squeeze_axis else parts


def settle_slice(a: Attrs) -> None:
    a.step = a.step or (None,) * len(a.begin)
    if not len(a.begin) == len(a.end) == len(a.step) or 0 in a.step:
        raise ValueError("begin, end and step must be equally long, and no step may be 0")


def slice_axes(plan: Planner, a: Attrs, x: Array) -> Array:
    expect.rank(x, len(a.begin))
    for axis, (begin, end, step) in enumerate(zip(a.begin, a.end, a.step, strict=True)):
        x = _part(x, axis, begin, end, step)
    return x


def slice_axis(plan: Planner, a: Attrs, x: Array) -> Array:
    axis = expect.axis(a.axis, x.ndim)
    if a.begin < -x.shape[axis] or (a.end or 0) > x.shape[axis]:
        raise ValueError(f"{a.begin}:{a.end} lies outside axis {axis}, of length {x.shape[axis]}")
    return _part(x, axis, a.begin, a.end)


def _part(x: Array, axis: int, begin: int | None, end: int | None, step: int | None = None) -> Array:
    part = along(x, axis, begin, end, step)
    if not part.size:
        raise ValueError(f"{begin}:{end} selects nothing from axis {axis}, of length {x.shape[axis]}")
    return part


def slice_like(plan: Planner, a: Attrs, x: Array, like: Array) -> Array:
    if not a.axes:
        expect.rank(x, like.ndim, like.ndim)
    for axis in expect.axes(a.axes, x.ndim) or range(x.ndim):
        x = _window(x, axis, 0, like.shape[expect.axis(axis, like.ndim)])
    return x


def settle_crop(a: Attrs) -> None:
    if a.num_args > 2 or len(a.offset) != 2 or len(a.h_w) != 2:
        raise ValueError("num_args must be 1 or 2, and offset and h_w two numbers each")
    if a.num_args == 1 and 0 in a.h_w:
        raise ValueError("with one input, h_w must give the height and width")


def crop(plan: Planner, a: Attrs, x: Array, *like: Array) -> Array:
    for image in (x, *like):
        expect.rank(image, 4, 4)
    for axis, offset, length in zip((2, 3), a.offset, like[0].shape[2:] if like else a.h_w, strict=True):
        x = _window(x, axis, (x.shape[axis] - length) // 2 if a.center_crop else offset, length)
    return x


def _window(x: Array, axis: int, start: int, length: int) -> Array:
    if not 0 <= start <= x.shape[axis] - length:
        raise ValueError(
            f"axis {axis} is {x.shape[axis]} long, too short for {length} from {max(start, 0)} on"
        )
    return along(x, axis, start, start + length)
