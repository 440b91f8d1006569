"""A network as plain data, and the few layers that ResNets are made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import recipe

Array = NDArray[np.float32]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Layer:
    """One MXNet operator. Its inputs name other layers, weights or the network's inputs."""

    op: str
    name: str
    inputs: tuple[str, ...]
    attributes: dict[str, Any]


@dataclass
class Network:
    """Layers in the order they run. Each method that adds a layer returns the layer's name."""

    inputs: dict[str, Shape]
    layers: list[Layer] = field(default_factory=list)
    heads: list[str] = field(default_factory=list)
    weights: dict[str, Array] = field(default_factory=dict)
    variant: int = 0  # networks that differ only in this have the same names and other weights

    def __post_init__(self) -> None:
        self._channels = {name: shape[1] for name, shape in self.inputs.items()}

    def convolution(
        self, name: str, source: str, filters: int, kernel: int, stride: int = 1, *, bias: bool = False
    ) -> str:
        weights: dict[str, Shape] = {"weight": (filters, self._channels[source], kernel, kernel)}
        if bias:
            weights["bias"] = (filters,)
        window = _window(kernel, stride)
        return self._add(
            "Convolution", name, [source], weights, filters, num_filter=filters, no_bias=not bias, **window
        )

    def batch_norm(self, name: str, source: str, *, fix_gamma: bool = False, eps: float = 2e-5) -> str:
        weights = dict.fromkeys(("gamma", "beta", "moving_mean", "moving_var"), (self._channels[source],))
        return self._add("BatchNorm", name, [source], weights, eps=eps, fix_gamma=fix_gamma)

    def relu(self, name: str, source: str) -> str:
        return self._add("Activation", name, [source], act_type="relu")

    def max_pool(self, name: str, source: str) -> str:
        return self._add("Pooling", name, [source], pool_type="max", **_window(3, 2))

    def add(self, name: str, left: str, right: str) -> str:
        return self._add("elemwise_add", name, [left, right])

    def classifier(self, source: str, classes: int) -> str:
        """End in logits: a softmax would saturate and hide wrong results."""
        pooled = self._add("Pooling", "pool1", [source], pool_type="avg", global_pool=True, kernel=(7, 7))
        flat = self._add("Flatten", "flatten0", [pooled])
        weights = {"weight": (classes, self._channels[flat]), "bias": (classes,)}
        return self._add("FullyConnected", "fc1", [flat], weights, classes, num_hidden=classes)

    def _add(
        self,
        op: str,
        name: str,
        sources: list[str],
        weights: Mapping[str, Shape] | None = None,
        channels: int | None = None,
        **attributes: Any,
    ) -> str:
        salt = f"variant{self.variant}_" if self.variant else ""
        made = {
            f"{name}_{role}": recipe.make(f"{salt}{name}_{role}", shape)
            for role, shape in (weights or {}).items()
        }
        self.weights.update(made)
        self.layers.append(Layer(op, name, (*sources, *made), attributes))
        self._channels[name] = channels or self._channels[sources[0]]
        return name


def _window(kernel: int, stride: int) -> dict[str, Any]:
    return {"kernel": (kernel,) * 2, "stride": (stride,) * 2, "pad": ((kernel - 1) // 2,) * 2}
