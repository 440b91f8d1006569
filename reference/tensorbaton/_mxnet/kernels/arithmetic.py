"""Activations, element-wise arithmetic and reductions."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..._cached_op.backend import Array
from ..._cached_op.planner import Planner, is_constant
from ..attributes import Attrs
from . import expect

Kernel: TypeAlias = Callable[..., Array]

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def identity(plan: Planner, a: Attrs, x: Array) -> Array:
    return x


def unary(*ufuncs: np.ufunc) -> Kernel:
    return lambda plan, a, x: functools.reduce(lambda value, ufunc: plan.apply(ufunc, value), ufuncs, x)


def with_scalar(ufunc: np.ufunc, scalar_first: bool = False) -> Kernel:
    return lambda plan, a, x: plan.apply(ufunc, *((a.scalar, x) if scalar_first else (x, a.scalar)))


def elementwise(ufunc: np.ufunc) -> Kernel:
    def kernel(plan: Planner, a: Attrs, first: Array, *others: Array) -> Array:
        for other in others:
            if other.shape != first.shape:
                raise mismatch(plan, f"expected inputs of one shape, not {first.shape} and {other.shape}")
        return functools.reduce(functools.partial(plan.apply, ufunc), others, first)

    return kernel


def mismatch(plan: Planner, problem: str) -> ValueError:
    return ValueError(problem + plan.advice)


def broadcasting(ufunc: np.ufunc) -> Kernel:
    def kernel(plan: Planner, a: Attrs, left: Array, right: Array) -> Array:
        if any(m != n and m != 1 != n for m, n in zip(left.shape[::-1], right.shape[::-1], strict=False)):
            raise mismatch(plan, f"expected shapes that broadcast, not {left.shape} and {right.shape}")
        return plan.apply(ufunc, left, right)

    return kernel


def relu(plan: Planner, a: Attrs, x: Array) -> Array:
    return plan.bound(np.maximum, x, 0.0)


def sigmoid(plan: Planner, a: Attrs, x: Array) -> Array:
    return plan.apply(np.reciprocal, plan.apply(np.add, plan.apply(np.exp, plan.apply(np.negative, x)), 1.0))


def hard_sigmoid(plan: Planner, a: Attrs, x: Array) -> Array:
    return _clipped(plan, plan.apply(np.add, plan.apply(np.multiply, x, a.alpha), a.beta), 0.0, 1.0)


def clip(plan: Planner, a: Attrs, x: Array) -> Array:
    return _clipped(plan, x, a.a_min, a.a_max)


def settle_clip(a: Attrs) -> None:
    if a.a_min > a.a_max:
        raise ValueError(f"a_min={a.a_min} is above a_max={a.a_max}")


def _clipped(plan: Planner, x: Array, low: float, high: float) -> Array:
    return plan.bound(np.minimum, plan.bound(np.maximum, x, low), high)


ACTIVATIONS: dict[str, Kernel] = {
    "relu": relu,
    "sigmoid": sigmoid,
    "tanh": unary(np.tanh),
    "softrelu": lambda plan, a, x: plan.apply(np.logaddexp, x, 0.0),
    "softsign": lambda plan, a, x: plan.apply(np.divide, x, plan.apply(np.add, plan.apply(np.abs, x), 1.0)),
}


def activation(plan: Planner, a: Attrs, x: Array) -> Array:
    return ACTIVATIONS[a.act_type](plan, a, x)


def leaky_relu(plan: Planner, a: Attrs, x: Array, gamma: Array | None = None) -> Array:
    slope = {"rrelu": (a.lower_bound + a.upper_bound) / 2, "selu": _SELU_ALPHA}.get(a.act_type, a.slope)
    axis = min(1, x.ndim - 1)
    if gamma is not None and gamma.shape != (1,):
        expect.shape(gamma, (x.shape[axis],), "gamma")

    def sloped(values: Array) -> Array:
        if gamma is None or gamma.shape == (1,):
            return plan.apply(np.multiply, values, slope if gamma is None else gamma)
        return plan.per_channel(np.multiply, values, gamma, "gamma", axis)

    exponential = a.act_type in ("elu", "selu")
    gentle = slope <= 1 if gamma is None else is_constant(gamma) and gamma.max() <= 1
    if gentle and not exponential:  # half the passes
        return plan.apply(np.maximum, x, sloped(x))
    below = plan.bound(np.minimum, x, 0.0)
    below = sloped(plan.apply(np.expm1, below) if exponential else below)
    result = plan.apply(np.add, relu(plan, a, x), below)
    return plan.apply(np.multiply, result, _SELU_SCALE) if a.act_type == "selu" else result


def filled_like(value: float) -> Kernel:
    def kernel(plan: Planner, a: Attrs, x: Array) -> Array:
        out = plan.empty(x.shape, x)
        plan.copy(out, value)
        return out

    return kernel


def reduction(function: Callable[..., object]) -> Kernel:
    def kernel(plan: Planner, a: Attrs, x: Array) -> Array:
        named = expect.axes(a.axis or (), x.ndim)
        axes = [axis for axis in range(x.ndim) if not named or (axis in named) != a.exclude]
        result = plan.mean(x, axes) if function is np.mean else plan.reduce(function, x, axes)
        if a.keepdims:
            return result
        return result.squeeze(tuple(axes[1:] if len(axes) == x.ndim else axes))  # MXNet has no scalars

    return kernel
