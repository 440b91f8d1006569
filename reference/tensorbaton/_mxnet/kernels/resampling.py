"""Operators that resize images."""

from types import SimpleNamespace

import numpy as np

from ..._cached_op.backend import FLOAT, Array
from ..._cached_op.planner import Planner, constant, resized
from ..attributes import Attrs
from . import expect
from .arithmetic import elementwise
from .convolution import deconvolution, settle_deconvolution
from .slicing import joined


def upsampling(plan: Planner, a: Attrs, *images: Array) -> Array:
    expect.rank(images[0], 4, 4)
    if a.sample_type == "bilinear":
        return _learned_upsampling(plan, a, *images)
    height, width = (length * a.scale for length in images[0].shape[2:])
    parts = [_nearest(plan, image, height, width) for image in images]
    if a.multi_input_mode == "sum" or len(parts) == 1:
        return elementwise(np.add)(plan, a, *parts)
    return joined(plan, parts, 1)


def _nearest(plan: Planner, x: Array, height: int, width: int) -> Array:
    expect.rank(x, 4, 4)
    images, channels, rows, columns = x.shape
    scale = height // rows
    if (rows * scale, columns * scale) != (height, width):
        raise ValueError(f"no whole factor takes an image of {x.shape[2:]} to {(height, width)}")
    out = plan.empty((images, channels, height, width), x)
    plan.copy(out.reshape(images, channels, rows, scale, columns, scale), x[:, :, :, None, :, None])
    return out


def _learned_upsampling(plan: Planner, a: Attrs, x: Array, weight: Array) -> Array:
    """MXNet's "bilinear" is a deconvolution of each channel, with weights from the checkpoint."""
    filters = a.num_filter or x.shape[1]
    geometry = {"kernel": 2 * a.scale - a.scale % 2, "stride": a.scale, "pad": a.scale // 2, "dilate": 1}
    attrs = SimpleNamespace(num_filter=filters, num_group=filters, layout=None, adj=(), target_shape=())
    vars(attrs).update({key: (value, value) for key, value in geometry.items()})
    settle_deconvolution(attrs)
    return deconvolution(plan, attrs, x, weight)


def settle_bilinear_resize(a: Attrs) -> None:
    scales = (a.scale_height, a.scale_width)
    scaled = a.mode == "odd_scale" or scales != (None, None)
    if scaled and not all(scale is not None and 0 < scale <= expect.MAX_LENGTH for scale in scales):
        raise ValueError(f"scale_height and scale_width must both be above 0 and at most {expect.MAX_LENGTH}")


def bilinear_resize(plan: Planner, a: Attrs, x: Array, *like: Array) -> Array:
    for image in (x, *like):
        expect.rank(image, 4, 4)
    image = np.moveaxis(x, 1, -1)
    for axis, size, scale in ((1, a.height, a.scale_height), (2, a.width, a.scale_width)):
        length = like[0].shape[axis + 1] if like else _new_length(a.mode, image.shape[axis], size, scale)
        if length != image.shape[axis]:
            image = _interpolated(plan, plan.contiguous(image), axis, length, a.align_corners)
    return np.moveaxis(image, -1, 1)


def _new_length(mode: str, length: int, size: int, scale: float | None) -> int:
    if mode.startswith("to_"):
        _, parity, direction = mode.split("_")
        return length if length % 2 == (parity == "odd") else length + (1 if direction == "up" else -1)
    if scale is None:
        return size
    odd = mode == "odd_scale" and length % 2
    return int(np.float32(length - odd) * np.float32(scale)) + odd


def _interpolated(plan: Planner, x: Array, axis: int, length: int, align_corners: bool) -> Array:
    expect.modest(size=(length,))
    low, high = (plan.empty(resized(x.shape, axis, length)) for _ in range(2))
    last, steps = x.shape[axis] - 1, np.arange(length)
    if align_corners or length == 1:
        positions = steps * (last / max(length - 1, 1))
    else:
        positions = np.maximum((steps + 0.5) * (x.shape[axis] / length) - 0.5, 0)
    below = positions.astype(np.intp)
    plan.call(np.take, x, constant(below), axis=axis, out=low)
    plan.call(np.take, x, constant(np.minimum(below + 1, last)), axis=axis, out=high)
    fractions = constant((positions - below).astype(FLOAT)).reshape(resized((1,) * x.ndim, axis, length))
    return plan.apply(np.add, low, plan.apply(np.multiply, plan.apply(np.subtract, high, low), fractions))
