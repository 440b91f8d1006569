"""Convolutions and other matrix products. Inside this file images are (batch, *space, channels)."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._cached_op import tuning
from ..._cached_op.backend import FLOAT, Array, Shape
from ..._cached_op.planner import Planner, is_constant, largest_divisor
from ..attributes import Attrs
from . import expect, products, winograd
from .bands import bands


def settle_convolution(a: Attrs) -> None:
    expect.window(a, stride=1, dilate=1, pad=0)
    if a.num_filter % a.num_group:
        raise ValueError(f"num_group={a.num_group} does not divide num_filter={a.num_filter}")
    a.span = tuple(dilate * (kernel - 1) + 1 for kernel, dilate in zip(a.kernel, a.dilate, strict=True))
    a.scale = None  # per filter, once a BatchNorm is folded in


def settle_deconvolution(a: Attrs) -> None:
    settle_convolution(a)
    expect.window(a, adj=0, target_shape=0)


def convolution(plan: Planner, a: Attrs, x: Array, weight: Array, bias: Array | None = None) -> Array:
    image = _image(a, x, bias)
    channels = image.shape[-1]
    if weight.ndim == x.ndim and (expected := weight.shape[1] * a.num_group) != channels:
        raise ValueError(f"expected data with {expected} channels to go with the weight, not {channels}")
    expect.shape(weight, (a.num_filter, channels // a.num_group, *a.kernel), "a weight")
    room = [length + 2 * pad - span for length, pad, span in zip(x.shape[2:], a.pad, a.span, strict=True)]
    if min(room) < 0:
        raise ValueError(f"the image, {x.shape[2:]} with pad {a.pad}, is smaller than the kernel, {a.span}")
    lengths = [spare // stride + 1 for spare, stride in zip(room, a.stride, strict=True)]
    out = plan.empty((len(x), *lengths, a.num_filter))

    plain_3x3 = (a.kernel, a.stride, a.dilate, a.num_group) == ((3, 3), (1, 1), (1, 1), 1)
    by_tiles = plain_3x3 and is_constant(weight) and not plan.for_gpu  # more steps, for fewer products
    tile = tuning.winograd_tile(out.shape, channels) if by_tiles else None
    if tile:
        tag, shape = f"F({tile}, 3)", ((tile + 2) ** 2, channels, a.num_filter)
        filters = products.panels_of(
            plan, tag, lambda part, w: winograd.transform(_by_tap(a, w, part), tile), shape, weight
        )
        padded, energy = winograd.convolve(plan, image, filters, bias, a.pad, out)
        plan.call(winograd.mend, padded, energy, tile, weight, a.scale, bias, out)
    elif a.num_group == 1 and max(a.kernel) == 1 and max(a.pad) == 0:
        _pointwise(plan, a, image, weight, bias, out)
    elif 1 < a.num_group == channels == a.num_filter:
        _depthwise(plan, a, image, weight, bias, out)
    elif plan.for_gpu:  # there the bias joins the next kernel
        _by_patches(plan, a, image, weight, None, out)
        _add_bias(plan, out, bias)
    else:
        _by_patches(plan, a, image, weight, bias, out)
    return np.moveaxis(out, -1, 1)


def _image(a: Attrs, x: Array, bias: Array | None) -> Array:
    expect.rank(x, len(a.kernel) + 2, len(a.kernel) + 2)
    if bias is not None:
        expect.shape(bias, (a.num_filter,), "a bias")
    return np.moveaxis(x, 1, -1)


def _filters(a: Attrs, values: Array, part: slice) -> Array:
    """That part of each group's filters."""
    return values.reshape(a.num_group, -1, *values.shape[1:])[:, part].reshape(-1, *values.shape[1:])


def _by_tap(a: Attrs, weight: Array, part: slice = slice(None)) -> Array:
    """The weights as (position in the kernel, channel of the group, filter)."""
    taps: Array = _filters(a, weight.reshape(*weight.shape[:2], -1), part).T
    return taps if a.scale is None else np.multiply(taps, _filters(a, a.scale, part), order="C")


def _windows(plan: Planner, a: Attrs, image: Array) -> Array:
    """A view of (batch, *output position, channel, *position in the kernel)."""
    padded = plan.padded(image, [(0, 0), *((pad, pad) for pad in a.pad), (0, 0)])
    windows = sliding_window_view(padded, a.span, axis=tuple(range(1, image.ndim - 1)))
    return _every(windows, (1, *a.stride, 1, *a.dilate))


def _every(x: Array, steps: Shape) -> Array:
    return x[tuple(slice(None, None, step) for step in steps)]


def _add_bias(plan: Planner, out: Array, bias: Array | None) -> None:
    if bias is not None:
        plan.per_channel(np.add, out, bias, "bias", axis=-1, in_place=True)


def _pointwise(plan: Planner, a: Attrs, image: Array, weight: Array, bias: Array | None, out: Array) -> None:
    pixels = plan.reshape(_every(image, (1, *a.stride)), (-1, image.shape[-1]))
    shape = image.shape[-1], a.num_filter
    matrix = products.panels_of(plan, "matrix", lambda part, w: _by_tap(a, w, part)[0], shape, weight)
    products.multiply(plan, pixels, matrix, out.reshape(-1, a.num_filter))
    _add_bias(plan, out, bias)


def _depthwise(plan: Planner, a: Attrs, image: Array, weight: Array, bias: Array | None, out: Array) -> None:
    windows, rank = _windows(plan, a, image), len(a.kernel)
    # NumPy's inner loop runs over the channels, so where those are few it takes several pixels' at once.
    most = 1 if plan.for_gpu or a.stride[-1] > 1 else max(1, tuning.DEPTHWISE_ROW // a.num_filter)
    pixels = largest_divisor(out.shape[-2], most)
    taps = plan.prepared(
        f"taps {pixels}", lambda w: np.tile(_by_tap(a, w).reshape(*a.kernel, -1), pixels), weight
    )
    rows = out.reshape(*out.shape[:-2], -1, pixels * a.num_filter)
    plan.weigh_windows(windows.reshape(*rows.shape, *windows.shape[-rank:]), taps, rows)
    _add_bias(plan, out, bias)


def _by_patches(plan: Planner, a: Attrs, image: Array, weight: Array, bias: Array | None, out: Array) -> None:
    """One row per output position, times the weights. A last column of ones brings in the bias."""
    groups, rank = a.num_group, len(a.kernel)

    def matrices(part: slice, weight: Array, *bias: Array) -> Array:
        taps = _by_tap(a, weight, part)
        rows = np.vstack([taps.reshape(-1, taps.shape[-1]), *(_filters(a, b, part) for b in bias)])
        return rows.reshape(len(rows), groups, -1).swapaxes(0, 1)

    width = weight[0].size + (bias is not None)
    shape = groups, width, a.num_filter // groups
    weights = products.panels_of(plan, "matrices", matrices, shape, weight, *([] if bias is None else [bias]))
    windows = np.moveaxis(_windows(plan, a, image), rank + 1, -1)
    windows = np.moveaxis(windows.reshape(*windows.shape[:-1], groups, -1), -2, 0)
    band_bytes = tuning.GPU_PATCH_BAND_BYTES if plan.for_gpu else tuning.PATCH_BAND_BYTES
    band_size = max(tuning.PATCH_BAND_ROWS, band_bytes // (groups * width * FLOAT.itemsize))
    for band in bands(out.shape[:-1], band_size):
        source, target = windows[:, *band], out[band].reshape(-1, groups, a.num_filter // groups)
        patches = plan.empty((groups, len(target), width))
        plan.call(np.copyto, patches[..., : weight[0].size].reshape(source.shape), source)
        if bias is not None:
            plan.copy(patches[..., -1], 1.0)
        products.multiply(plan, patches, weights, target.swapaxes(0, 1))


def deconvolution(plan: Planner, a: Attrs, x: Array, weight: Array, bias: Array | None = None) -> Array:
    """Each position in the kernel adds a spread-out copy of the image to a canvas, which is then cropped."""
    image, groups = _image(a, x, bias), a.num_group
    if x.shape[1] % groups:
        raise ValueError(f"num_group={groups} does not divide the data's {x.shape[1]} channels")
    expect.shape(weight, (x.shape[1], a.num_filter // groups, *a.kernel), "a weight")
    canvas_shape, kept = [], []
    for axis, length in enumerate(x.shape[2:]):
        full, pad, adj = a.stride[axis] * (length - 1) + a.span[axis], a.pad[axis], a.adj[axis]
        if any(a.target_shape):
            excess = full - a.target_shape[axis]
            pad, adj = (excess + 1) // 2, excess % 2
            if excess < 0:
                raise ValueError(f"target_shape={a.target_shape} is larger than the kernel can reach")
        if full + adj <= 2 * pad:
            raise ValueError(f"pad={a.pad} leaves nothing of the output")
        canvas_shape.append(full + adj)
        kept.append(slice(pad, full + adj - pad))
    canvas = plan.empty((len(x), *canvas_shape, a.num_filter))
    plan.copy(canvas, 0.0)

    def by_tap(weight: Array) -> Array:
        return np.moveaxis(weight.reshape(groups, -1, weight.shape[1], math.prod(a.kernel)), -1, 0)

    pixels = plan.reshape(image, (-1, groups, x.shape[1] // groups))
    term = plan.empty((*image.shape[:-1], a.num_filter))
    by_group = term.reshape(len(pixels), groups, -1)
    for tap, matrices in zip(np.ndindex(*a.kernel), plan.prepared("taps", by_tap, weight), strict=True):
        if pixels.shape[-1] == 1:
            plan.call(np.multiply, pixels, matrices[:, 0], out=by_group)
        else:
            plan.matmul(pixels.swapaxes(0, 1), matrices, by_group.swapaxes(0, 1))
        starts = (slice(index * dilate, None) for index, dilate in zip(tap, a.dilate, strict=True))
        target = _every(canvas[:, *starts], (1, *a.stride))[tuple(map(slice, term.shape))]
        plan.call(np.add, target, term, out=target)
    _add_bias(plan, canvas, bias)
    return np.moveaxis(canvas[:, *kept], -1, 1)


def fully_connected(plan: Planner, a: Attrs, x: Array, weight: Array, bias: Array | None = None) -> Array:
    leading = x.shape[:1] if a.flatten else x.shape[:-1]
    features = x.size // math.prod(leading)
    expect.shape(weight, (a.num_hidden, features), "a weight")
    if bias is not None and bias.shape != (a.num_hidden, 1):  # MXNet takes a column too
        expect.shape(bias, (a.num_hidden,), "a bias")
    out = plan.matmul(plan.reshape(x, (-1, features)), plan.contiguous(weight).T)
    _add_bias(plan, out, None if bias is None else plan.reshape(bias, (-1,)))
    return out.reshape(*leading, a.num_hidden)


def batch_dot(plan: Planner, a: Attrs, left: Array, right: Array) -> Array:
    expect.rank(left, 3)
    stack = left.shape[:-2]
    if right.shape[:-2] != stack:
        raise ValueError(f"expected equal stacks of matrices, not {stack} and {right.shape[:-2]}")
    left, right = (plan.reshape(x, (-1, *x.shape[-2:])) for x in (left, right))
    left, right = (
        x.swapaxes(1, 2) if turn else x for x, turn in ((left, a.transpose_a), (right, a.transpose_b))
    )
    if left.shape[2] != right.shape[1]:
        raise ValueError(f"matrices of shapes {left.shape[1:]} and {right.shape[1:]} cannot be multiplied")
    return plan.matmul(left, right).reshape(*stack, left.shape[1], right.shape[2])
