"""The suite's own graphs and weights, as MXNet checkpoints, and what they should compute.

checkpoint = networks.write("resnet-18", folder)
op = CachedOp(checkpoint.symbol_path, checkpoint.params_path)
image = checkpoint.input(0)
assert networks.error(op(data=image), checkpoint.evaluate(data=image)) <= networks.TOLERANCE
"""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from . import files, oracle, recipe
from .catalogue import BUILDERS
from .network import Array, Network, Shape

__all__ = ["NAMES", "TOLERANCE", "Array", "Checkpoint", "Shape", "error", "write"]

NAMES = tuple(BUILDERS)

# Correct float32 implementations differ by about 1e-5; another image's logits differ by about 1e-1.
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Checkpoint:
    """A network and the two files that hold it."""

    network: Network = field(repr=False)
    symbol_path: str
    params_path: str

    @property
    def input_shape(self) -> Shape:
        return self.network.inputs["data"]

    def input(self, index: int, shape: Shape | None = None) -> Array:
        """Image number `index`: the same in every run, and unlike the others even after global pooling."""
        return recipe.make(f"data{index}", shape or self.input_shape)

    def evaluate(self, **inputs: Array) -> list[Array]:
        """The oracle's outputs, one per head."""
        values = oracle.evaluate(self.network, inputs)
        return [values[head] for head in self.network.heads]

    def multiply_adds(self) -> int:
        """How many the convolutions and dense layers take at `input_shape`, when computed directly."""
        inputs = {name: self.input(0, shape) for name, shape in self.network.inputs.items()}
        values = oracle.evaluate(self.network, inputs)
        weighted = (layer for layer in self.network.layers if layer.op in ("Convolution", "FullyConnected"))
        return sum(
            values[layer.name].size * math.prod(values[layer.inputs[1]].shape[1:]) for layer in weighted
        )


def write(name: str, folder: str | os.PathLike[str], variant: int = 0) -> Checkpoint:
    """Write the network called `name` into `folder`. Each `variant` has weights of its own."""
    if name not in BUILDERS:
        raise ValueError(f"no network is called {name!r}; there are {', '.join(NAMES)}")
    network = BUILDERS[name](variant)
    symbol, params = Path(folder, f"{name}-symbol.json"), Path(folder, f"{name}-{variant:04}.params")
    files.write_symbol(network, symbol)
    files.write_params(network, params)
    return Checkpoint(network, str(symbol), str(params))


def error(got: Sequence[ArrayLike], want: Sequence[ArrayLike]) -> float:
    """The worst difference in any head, relative to that head's largest wanted value.

    It is infinite for a NaN, a wrong shape or a wrong number of heads.
    """
    if [np.shape(head) for head in got] != [np.shape(head) for head in want]:
        return math.inf
    errors = [
        float(np.abs(np.subtract(ours, theirs)).max()) / (float(np.abs(theirs).max()) or 1.0)
        for ours, theirs in zip(map(np.asarray, got), map(np.asarray, want), strict=True)
    ]
    return math.inf if any(map(math.isnan, errors)) else max(errors)
