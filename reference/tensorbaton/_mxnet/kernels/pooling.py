"""Pooling, one axis at a time: a k x k window takes 2k passes, and no padded copy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._cached_op import tuning
from ..._cached_op.backend import FLOAT, Array
from ..._cached_op.planner import Planner, along, constant, resized
from ..attributes import Attrs
from . import expect

_LOWEST = float(np.finfo(FLOAT).min)  # MXNet's maximum of a window that holds only padding
_ROUND_UP = (
    ". If the checkpoint is from before July 2016, when Pooling rounded up, use "
    'graph.with_attributes("Pooling", pooling_convention="full")'
)


def settle_pooling(a: Attrs) -> None:
    if not a.global_pool:
        expect.window(a, stride=1, pad=0)
        if min(a.kernel) < 1:
            raise ValueError(f"kernel={a.kernel} must be at least 1 along each axis")
        expect.modest(kernel=a.kernel, pad=a.pad)


def pooling(plan: Planner, a: Attrs, x: Array) -> Array:
    if a.global_pool:
        expect.rank(x, 3, 5)
        space = range(2, x.ndim)
        if a.pool_type == "avg":
            return plan.mean(x, space)
        if a.pool_type == "max":
            return plan.reduce(np.max, x, space)
        return plan.reduce(np.sum, x, space)

    expect.rank(x, len(a.kernel) + 2, len(a.kernel) + 2)
    divisor = 1.0
    for axis, (kernel, stride, pad) in enumerate(zip(a.kernel, a.stride, a.pad, strict=True), 2):
        length = x.shape[axis]
        steps, rest = divmod(length + 2 * pad - kernel, stride)
        windows = steps + 1 + (rest > 0 and a.pooling_convention == "full")
        if windows < 1:
            raise ValueError(f"the image is {length} long with pad {pad}, too small for kernel {a.kernel}")
        if rest and a.pooling_convention is None:
            plan.advice = _ROUND_UP
        out = plan.empty(resized(x.shape, axis, windows), x)
        combine, nothing = (np.maximum, _LOWEST) if a.pool_type == "max" else (np.add, 0.0)
        x = slide(plan, combine, nothing, x, out, axis, kernel, stride, pad)
        if a.pool_type == "avg":
            counted = (0, length) if a.count_include_pad is False else (-pad, length + pad)
            starts = np.arange(windows) * stride - pad
            sizes = np.maximum(np.clip(starts + kernel, *counted) - np.clip(starts, *counted), 1).astype(
                FLOAT
            )
            if sizes.min() == sizes.max():
                divisor *= float(sizes[0])
            else:
                x = plan.apply(np.divide, x, constant(sizes).reshape(resized((1,) * x.ndim, axis, windows)))
    return x if divisor == 1 else plan.apply(np.divide, x, divisor)


def slide(
    plan: Planner,
    combine: np.ufunc,
    nothing: float,
    x: Array,
    out: Array,
    axis: int,
    kernel: int,
    stride: int,
    pad: int,
) -> Array:
    """Fill `out` with `combine` over each window along `axis`; an empty window gives `nothing`."""
    length, windows = x.shape[axis], out.shape[axis]
    if combine is np.add and min(kernel, length) > tuning.LONGEST_FLOAT32_SUM:
        after = max(0, (windows - 1) * stride + kernel - pad - length)
        padded = plan.padded(x, [(pad, after) if each == axis else (0, 0) for each in range(x.ndim)])
        each_window = along(sliding_window_view(padded, kernel, axis=axis), axis, 0, windows * stride, stride)
        plan.reduce_into(np.sum, each_window, x.ndim, out[..., None], overlapping=True)
        return out
    whole, partial = [], []  # per position in the kernel: inside the image for every window, or for some
    for shift in range(max(-pad, -(windows - 1) * stride), min(kernel - pad, length)):
        first, end = max(0, -(shift // stride)), min(windows, (length - 1 - shift) // stride + 1)
        source = along(x, axis, first * stride + shift, (end - 1) * stride + shift + 1, stride)
        if end - first == windows:
            whole.append(source)
        elif end > first:
            partial.append((along(out, axis, first, end), source))
    if len(whole) > 1:
        plan.call(combine, *whole[:2], out=out)
    else:
        plan.copy(out, whole[0] if whole else nothing)
    for target, source in [*((out, source) for source in whole[2:]), *partial]:
        plan.call(combine, target, source, out=target)
    return out


def adaptive_average(plan: Planner, a: Attrs, x: Array) -> Array:
    expect.rank(x, 4, 4)
    for axis, bins in enumerate((a.output_size * 2 or (1, 1))[:2], 2):
        length = x.shape[axis]
        if bins != length:
            out = plan.empty(resized(x.shape, axis, bins), x)
            for index in range(bins):
                source = along(x, axis, index * length // bins, -(-(index + 1) * length // bins))
                plan.reduce_into(np.mean, source, axis, along(out, axis, index, index + 1))
            x = out
    return x


def settle_adaptive_average(a: Attrs) -> None:
    if len(a.output_size) > 2:
        raise ValueError(f"output_size={a.output_size} must have at most 2 lengths")
    expect.modest(output_size=a.output_size)
