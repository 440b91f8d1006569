"""Operators that change shape and not values. Most give views, which cost nothing."""

import math
from collections.abc import Sequence

import numpy as np

from ..._cached_op.backend import Array, Shape
from ..._cached_op.planner import Planner, along
from ..attributes import Attrs
from . import expect

_KEEP, _INFER, _KEEP_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4


def flatten(plan: Planner, a: Attrs, x: Array) -> Array:
    return plan.reshape(x, (len(x), -1))


def settle_reshape(a: Attrs) -> None:
    if not a.shape:  # the oldest form, in which 0 is the length to infer
        if not a.target_shape:
            raise ValueError("attribute shape is missing")
        codes = [length or _INFER for length in a.target_shape]
        a.shape, a.reverse = (_KEEP if a.keep_highest else codes[0], *codes[1:]), False


def reshape(plan: Planner, a: Attrs, x: Array) -> Array:
    direction = -1 if a.reverse else 1
    try:
        lengths = _decoded(a.shape[::direction], x.shape[::direction])[::direction]
    except IndexError:
        lengths = []
    known = math.prod(length for length in lengths if length != _INFER)
    fits = x.size % known == 0 if _INFER in lengths else x.size == known
    if not lengths or not fits or lengths.count(_INFER) > 1:
        raise ValueError(f"shape={a.shape} does not fit data of shape {x.shape}")
    return plan.reshape(x, lengths)


def _decoded(shape: Shape, source: Shape) -> list[int]:
    """Raises IndexError if the codes ask for more than there is."""
    codes, lengths, axis = list(shape), list[int](), 0
    while codes:
        code = codes.pop(0)
        if code == _KEEP_REST:
            lengths += source[axis:]
            axis = len(source)
            continue
        if code == _MERGE:
            lengths.append(source[axis] * source[axis + 1])
            axis += 1
        elif code == _SPLIT:
            parts = codes.pop(0), codes.pop(0)
            split = [source[axis] // max(*parts, 1) if part == _INFER else part for part in parts]
            if max(parts) < 1 or math.prod(split) != source[axis]:
                raise ValueError(f"an axis of length {source[axis]} cannot be split into {parts}")
            lengths += split
        else:
            lengths.append(source[axis] if code == _KEEP else code)
        axis += 1
    return lengths


def reshape_like(plan: Planner, a: Attrs, x: Array, like: Array) -> Array:
    start, end, _ = slice(a.lhs_begin, a.lhs_end).indices(x.ndim)
    shape = (*x.shape[:start], *like.shape[a.rhs_begin : a.rhs_end], *x.shape[end:])
    if not shape or math.prod(shape) != x.size:
        raise ValueError(f"data of shape {x.shape} cannot take shape {shape}")
    return plan.reshape(x, shape)


def transpose(plan: Planner, a: Attrs, x: Array) -> Array:
    if a.axes:
        expect.rank(x, len(a.axes), len(a.axes))
    return x.transpose(expect.axes(a.axes, x.ndim) or None)


def swap_axes(plan: Planner, a: Attrs, x: Array) -> Array:
    return x.swapaxes(expect.axis(a.dim1, x.ndim), expect.axis(a.dim2, x.ndim))


def expand_dims(plan: Planner, a: Attrs, x: Array) -> Array:
    return np.expand_dims(x, expect.axis(a.axis, x.ndim + 1))


def squeeze(plan: Planner, a: Attrs, x: Array) -> Array:
    axes = None if a.axis is None else expect.axes(a.axis, x.ndim)
    if any(x.shape[axis] != 1 for axis in axes or ()):
        raise ValueError(f"expected length 1 along axes {a.axis}, not shape {x.shape}")
    return np.atleast_1d(x.squeeze(axes))


def reverse(plan: Planner, a: Attrs, x: Array) -> Array:
    return np.flip(x, expect.axes(a.axis, x.ndim))


def depth_to_space(plan: Planner, a: Attrs, x: Array) -> Array:
    expect.rank(x, 4, 4)
    (images, channels, height, width), side = x.shape, a.block_size
    if channels % side**2:
        raise ValueError(f"expected a multiple of {side**2} channels, not {channels}")
    blocks = x.reshape(images, side, side, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    return plan.reshape(blocks, (images, -1, height * side, width * side))


def tile(plan: Planner, a: Attrs, x: Array) -> Array:
    x = x[(None,) * (len(a.reps) - x.ndim)]
    for axis, count in enumerate(a.reps, x.ndim - len(a.reps)):
        x = _repeated(plan, x, axis, count, each=False)
    return x


def repeat(plan: Planner, a: Attrs, x: Array) -> Array:
    if a.axis is None:
        x = plan.reshape(x, (-1,))
    return _repeated(plan, x, expect.axis(a.axis or 0, x.ndim), a.repeats, each=True)


def _repeated(plan: Planner, x: Array, axis: int, count: int, each: bool) -> Array:
    """`each` element `count` times over, or else the whole axis."""
    if count == 1:
        return x
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    out = plan.empty((*before, length * count, *after), x)
    split = (length, count) if each else (count, length)
    plan.copy(out.reshape(*before, *split, *after), np.expand_dims(x, axis + each))
    return out


def broadcast_to(plan: Planner, a: Attrs, x: Array) -> Array:
    expect.rank(x, len(a.shape), len(a.shape))
    return _broadcast(plan, x, range(x.ndim), [new or old for new, old in zip(a.shape, x.shape, strict=True)])


def broadcast_axis(plan: Planner, a: Attrs, x: Array) -> Array:
    return _broadcast(plan, x, expect.axes(a.axis, x.ndim), a.size)


def broadcast_like(plan: Planner, a: Attrs, x: Array, like: Array) -> Array:
    sizes = [like.shape[axis] for axis in expect.axes(a.rhs_axes or (), like.ndim)] or like.shape
    return _broadcast(plan, x, expect.axes(a.lhs_axes or (), x.ndim) or range(x.ndim), sizes)


def _broadcast(plan: Planner, x: Array, axes: Sequence[int], sizes: Sequence[int]) -> Array:
    wanted = dict(zip(axes, sizes, strict=False))
    if len(axes) != len(sizes) or any(x.shape[axis] not in (1, size) for axis, size in wanted.items()):
        raise ValueError(f"axes {tuple(axes)} of shape {x.shape} cannot be broadcast to {tuple(sizes)}")
    out = plan.empty([wanted.get(axis, length) for axis, length in enumerate(x.shape)], x)
    plan.copy(out, x)
    return out


def settle_pad(a: Attrs) -> None:
    if len(a.pad_width) not in (8, 10) or any(a.pad_width[:4]):
        raise ValueError(f"pad_width={a.pad_width} must be 8 or 10 numbers, of which the first four are 0")


def pad(plan: Planner, a: Attrs, x: Array) -> Array:
    widths = list(zip(a.pad_width[::2], a.pad_width[1::2], strict=True))
    expect.rank(x, len(widths), len(widths))
    image = plan.padded(np.moveaxis(x, 1, -1), [*widths[1:], (0, 0)], a.constant_value)
    out = np.moveaxis(image, -1, 1)
    if a.mode == "constant":
        return out
    for axis, (before, after) in enumerate(widths):
        if a.mode == "reflect" and max(before, after) >= x.shape[axis]:
            raise ValueError(
                f"an axis of length {x.shape[axis]} is too short to reflect {max(before, after)}"
            )
        for side, width in ((out, before), (np.flip(out, axis), after)):
            if width:
                mirrored = along(side, axis, 2 * width, width, -1)
                source = mirrored if a.mode == "reflect" else along(side, axis, width, width + 1)
                plan.copy(along(side, axis, 0, width), source)
    return out
