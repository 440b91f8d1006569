"""One of the suite's networks in eager PyTorch, as a peer."""

import functools
from collections.abc import Callable
from typing import Any

from tensorbaton_conformance.networks.network import Network


def eager(network: Network, device: str) -> Callable[[Any], list[Any]]:
    """A function from the tensor `data` to the heads, one PyTorch call for each layer."""
    import torch
    from torch.nn import functional

    def convolution(x: Any, *weights: Any, stride: Any, pad: Any, **_: object) -> Any:
        return functional.conv2d(x, *weights, stride=stride, padding=pad)

    def batch_norm(
        x: Any, gamma: Any, beta: Any, mean: Any, variance: Any, *, eps: float, fix_gamma: bool
    ) -> Any:
        return functional.batch_norm(x, mean, variance, None if fix_gamma else gamma, beta, eps=eps)

    def pooling(x: Any, *, global_pool: bool = False, **window: Any) -> Any:
        if global_pool:
            return functional.adaptive_avg_pool2d(x, 1)
        return functional.max_pool2d(x, window["kernel"], window["stride"], window["pad"])

    operators: dict[str, Callable[..., Any]] = {
        "Activation": lambda x, act_type: functional.relu(x),
        "BatchNorm": batch_norm,
        "Convolution": convolution,
        "Flatten": lambda x: x.flatten(1),
        "FullyConnected": lambda *operands, num_hidden: functional.linear(*operands),
        "Pooling": pooling,
        "elemwise_add": torch.add,
    }
    weights = {name: torch.tensor(array, device=device) for name, array in network.weights.items()}
    steps = [(one, functools.partial(operators[one.op], **one.attributes)) for one in network.layers]

    def forward(data: Any) -> list[Any]:
        values = {**weights, "data": data}
        with torch.inference_mode():
            for layer, operator in steps:
                values[layer.name] = operator(*[values[name] for name in layer.inputs])
        return [values[head] for head in network.heads]

    return forward
