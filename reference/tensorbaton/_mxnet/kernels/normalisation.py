"""Normalisation layers and the softmax family."""

from collections.abc import Sequence

import numpy as np

from ..._cached_op.backend import Array
from ..._cached_op.planner import Planner
from ..attributes import Attrs
from . import expect
from .pooling import slide


def scale_and_shift(a: Attrs, gamma: Array, beta: Array, mean: Array, variance: Array) -> Array:
    """BatchNorm at inference is `x * scale + shift`."""
    scale = (1.0 if a.fix_gamma else gamma) / np.sqrt(variance.astype(np.float64) + a.eps)
    return np.stack([scale, beta - mean * scale])


def batch_norm(plan: Planner, a: Attrs, x: Array, *statistics: Array) -> Array:
    axis = expect.axis(a.axis, x.ndim)
    for role, vector in zip(("gamma", "beta", "moving_mean", "moving_var"), statistics, strict=True):
        expect.shape(vector, (x.shape[axis],), role)
    scale, shift = plan.prepared("affine", lambda *vectors: scale_and_shift(a, *vectors), *statistics)
    return _affine(plan, x, scale, shift, axis)


def instance_norm(plan: Planner, a: Attrs, x: Array, gamma: Array, beta: Array) -> Array:
    expect.rank(x, 3)
    return _affine(plan, _standardised(plan, x, range(2, x.ndim), a.eps), gamma, beta, 1)


def layer_norm(plan: Planner, a: Attrs, x: Array, gamma: Array, beta: Array) -> Array:
    axis = expect.axis(a.axis, x.ndim)
    return _affine(plan, _standardised(plan, x, [axis], a.eps), gamma, beta, axis)


def _affine(plan: Planner, x: Array, gamma: Array, beta: Array, axis: int) -> Array:
    expect.shape(gamma, (x.shape[axis],), "gamma")
    expect.shape(beta, (x.shape[axis],), "beta")
    return plan.per_channel(
        np.add, plan.per_channel(np.multiply, x, gamma, "gamma", axis), beta, "beta", axis
    )


def _standardised(plan: Planner, x: Array, axes: Sequence[int], eps: float) -> Array:
    centred = plan.apply(np.subtract, x, plan.mean(x, axes))
    return _over_root(plan, centred, plan.mean(plan.apply(np.square, centred), axes), eps)


def _over_root(plan: Planner, x: Array, squares: Array, eps: float) -> Array:
    return plan.apply(np.divide, x, plan.apply(np.sqrt, plan.apply(np.add, squares, eps)))


def l2_normalization(plan: Planner, a: Attrs, x: Array) -> Array:
    expect.rank(x, 1 if a.mode == "instance" else 3)
    axes = {"instance": range(1, x.ndim), "channel": range(1, 2), "spatial": range(2, x.ndim)}[a.mode]
    return _over_root(plan, x, plan.reduce(np.sum, plan.apply(np.square, x), axes), a.eps)


def settle_local_response(a: Attrs) -> None:
    if a.nsize % 2 == 0:
        raise ValueError(f"nsize={a.nsize} must be odd")
    expect.modest(nsize=(a.nsize,))


def local_response(plan: Planner, a: Attrs, x: Array) -> Array:
    expect.rank(x, 4, 4)
    squares = plan.apply(np.square, x)
    sums = slide(plan, np.add, 0.0, squares, plan.empty(x.shape, x), 1, a.nsize, 1, a.nsize // 2)
    base = plan.apply(np.add, plan.apply(np.multiply, sums, a.alpha / a.nsize), a.knorm)
    return plan.apply(np.multiply, x, plan.apply(np.power, base, -a.beta))


def softmax(plan: Planner, a: Attrs, x: Array) -> Array:
    return _softmax(plan, _tempered(plan, a, x), [expect.axis(a.axis, x.ndim)])


def log_softmax(plan: Planner, a: Attrs, x: Array) -> Array:
    axes = [expect.axis(a.axis, x.ndim)]
    shifted = _below_zero(plan, _tempered(plan, a, x), axes)
    total = plan.reduce(np.sum, plan.apply(np.exp, shifted), axes)
    return plan.apply(np.subtract, shifted, plan.apply(np.log, total))


def softmax_activation(plan: Planner, a: Attrs, x: Array) -> Array:
    return _softmax(plan, x, [expect.axis(1 if a.mode == "channel" else -1, x.ndim)])


def softmax_output(plan: Planner, a: Attrs, x: Array) -> Array:
    if a.multi_output or a.preserve_shape:
        return _softmax(plan, x, [expect.axis(1 if a.multi_output else -1, x.ndim)])
    return _softmax(plan, x, range(1, x.ndim))


def _tempered(plan: Planner, a: Attrs, x: Array) -> Array:
    return x if a.temperature is None else plan.apply(np.divide, x, a.temperature)


def _below_zero(plan: Planner, x: Array, axes: Sequence[int]) -> Array:
    return plan.apply(np.subtract, x, plan.reduce(np.max, x, axes))


def _softmax(plan: Planner, x: Array, axes: Sequence[int]) -> Array:
    powers = plan.apply(np.exp, _below_zero(plan, x, axes))
    return plan.apply(np.divide, powers, plan.reduce(np.sum, powers, axes))
