"""Evaluates a network the plain way: one layer at a time, nothing fused, planned or reused."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from .network import Array, Network

Pair = tuple[int, int]


def evaluate(net: Network, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Return every value by name."""
    values = {**net.weights, **inputs}
    for layer in net.layers:
        operands = (values[name] for name in layer.inputs)
        values[layer.name] = _OPERATORS[layer.op](*operands, **layer.attributes)
    return values


def scale_and_shift(
    gamma: Array, beta: Array, mean: Array, variance: Array, *, eps: float, fix_gamma: bool
) -> tuple[Array, Array]:
    """What a BatchNorm does to each channel at inference."""
    scale = (np.ones_like(gamma) if fix_gamma else gamma) / np.sqrt(variance + np.float32(eps))
    return scale, beta - mean * scale


def _taps(x: Array, fill: float, kernel: Pair, stride: Pair, pad: Pair) -> Iterator[tuple[int, int, Array]]:
    """For each position in the window, the element that it sees at every output position."""
    padded = np.pad(x, [(0, 0), (0, 0), (pad[0],) * 2, (pad[1],) * 2], constant_values=fill)
    rows, columns = padded.shape[2] - kernel[0] + 1, padded.shape[3] - kernel[1] + 1
    for i, j in np.ndindex(*kernel):
        yield i, j, padded[:, :, i : i + rows : stride[0], j : j + columns : stride[1]]


def _convolution(
    x: Array, weight: Array, bias: Array | None = None, *, num_filter: int, no_bias: bool, **window: Pair
) -> Array:
    total: Any = sum(np.tensordot(weight[:, :, i, j], tap, (1, 1)) for i, j, tap in _taps(x, 0, **window))
    result: Array = total.swapaxes(0, 1)
    return result if bias is None else result + bias[:, None, None]


def _batch_norm(x: Array, *statistics: Array, **attributes: Any) -> Array:
    scale, shift = scale_and_shift(*statistics, **attributes)
    return x * scale[:, None, None] + shift[:, None, None]


def _pooling(x: Array, *, pool_type: str, global_pool: bool = False, **window: Pair) -> Array:
    reduce: Callable[..., Array] = {"max": np.max, "avg": np.mean}[pool_type]  # type: ignore[assignment]
    if global_pool:
        return reduce(x, axis=(2, 3), keepdims=True)
    return reduce([tap for _, _, tap in _taps(x, {"max": -np.inf, "avg": 0}[pool_type], **window)], axis=0)


_OPERATORS: dict[str, Callable[..., Array]] = {
    "Activation": lambda x, act_type: np.maximum(x, 0),
    "BatchNorm": _batch_norm,
    "Convolution": _convolution,
    "Flatten": lambda x: x.reshape(len(x), -1),
    "FullyConnected": lambda x, weight, bias, num_hidden: x @ weight.T + bias,
    "Pooling": _pooling,
    "elemwise_add": np.add,
}
