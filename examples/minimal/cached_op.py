"""The core of the cached op contract, for the operators that ResNets use.

The graph becomes a list of steps and each call keeps its values to itself, so threads share only what
never changes. Try it with `tensorbaton check --impl examples/minimal/cached_op.py`.
"""

import ast
import json
import math
import struct
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def read_params(path):
    """Read dense float32 arrays in the layout that MXNet 1.x writes."""
    with open(path, "rb") as file:

        def take(layout):
            return struct.unpack(layout, file.read(struct.calcsize(layout)))

        arrays = []
        for _ in range(take("<3Q")[2]):
            shape = take(f"<{take('<3i')[2]}q")
            take("<3i")  # device and dtype
            arrays.append(np.frombuffer(file.read(4 * math.prod(shape)), "<f4").reshape(shape))
        names = [file.read(*take("<Q")).decode() for _ in range(*take("<Q"))]
    return {name.split(":")[-1]: array for name, array in zip(names, arrays, strict=True)}


def windows(x, fill, kernel, stride, pad):
    padded = np.pad(x, [(0, 0), (0, 0), (pad[0], pad[0]), (pad[1], pad[1])], constant_values=fill)
    return sliding_window_view(padded, kernel, (2, 3))[:, :, :: stride[0], :: stride[1]]


def convolution(x, weight, bias=None, *, kernel, stride, pad, **_):
    y = np.tensordot(windows(x, 0, kernel, stride, pad), weight, [(1, 4, 5), (1, 2, 3)])
    return (y if bias is None else y + bias).transpose(0, 3, 1, 2)


def batch_norm(x, gamma, beta, mean, variance, *, eps, fix_gamma):
    if x.shape[1] != len(mean):
        raise ValueError(f"expected {len(mean)} channels, got shape {x.shape}")
    y = (x.transpose(0, 2, 3, 1) - mean) / np.sqrt(variance + eps)
    return ((y if fix_gamma else y * gamma) + beta).transpose(0, 3, 1, 2)


def pooling(x, *, pool_type, global_pool=False, **window):
    if global_pool:
        return x.mean((2, 3), keepdims=True)
    return windows(x, -np.inf, **window).max((4, 5))


OPERATORS = {
    "Activation": lambda x, act_type: x.clip(0),
    "BatchNorm": batch_norm,
    "Convolution": convolution,
    "Flatten": lambda x: x.reshape(len(x), -1),
    "FullyConnected": lambda x, weight, bias, num_hidden: x @ weight.T + bias,
    "Pooling": pooling,
    "elemwise_add": np.add,
}


class CachedOp:
    operators = OPERATORS

    def __init__(self, graph, params):
        symbol = json.loads(Path(graph).read_bytes())
        names = [node["name"] for node in symbol["nodes"]]
        self.params = read_params(params)
        self.heads = [names[head[0]] for head in symbol["heads"]]
        self.steps = []
        for node in symbol["nodes"]:
            if node["op"] != "null":
                attributes = {
                    key: text if key.endswith("_type") else ast.literal_eval(text)
                    for key, text in node["attrs"].items()
                }
                sources = [names[source[0]] for source in node["inputs"]]
                self.steps.append((node["name"], partial(self.operators[node["op"]], **attributes), sources))
        self.last_reader = {source: name for name, _, sources in self.steps for source in sources}

    def __call__(self, **inputs):
        return self.evaluate(self.params | inputs)

    def evaluate(self, values):
        for name, operator, sources in self.steps:
            values[name] = operator(*(values[source] for source in sources))
            for source in set(sources).difference(self.heads):
                if self.last_reader[source] == name:
                    del values[source]
        return [values[head] for head in self.heads]
