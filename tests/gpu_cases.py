"""Seeded graphs, each with values for all its inputs, that between them reach every kind of GPU step."""

import math

import numpy as np

import tensorbaton as tb
from systems.mxnet.operator_cases import MAKERS, Draw, suited


def operator_cases(name, count):
    """One operator, on random shapes and attributes. Every other case has it read a transposed array."""
    draw = Draw(name)
    for number in range(count):
        shapes, attributes = MAKERS[name](draw)
        graph, given = tb.Graph(), {f"input{i}": shape for i, shape in enumerate(shapes)}
        sources = list(map(graph.add_input, given))
        if number % 2 and shapes:
            sources[0], given["input0"] = graph.add("transpose", "input0"), shapes[0][::-1]
        graph.add(name, *sources, name="op", **attributes)
        weights = [key for key in graph.inputs if key not in given and key != "op_label"]
        given |= {key: _weight_shape(name, key, shapes[0], attributes) for key in weights}
        yield graph, {key: suited(name, array) for key, array in _values(given, number).items()}


def _weight_shape(name, key, data, a):
    filters, groups = a.get("num_filter", a.get("num_hidden")), a.get("num_group", 1)
    if key == "op_bias":
        return (filters,)
    if name == "Convolution":
        return filters, data[1] // groups, *a["kernel"]
    if name == "Deconvolution":
        return data[1], filters // groups, *a["kernel"]
    if name == "FullyConnected":
        return filters, math.prod(data[1:]) if a.get("flatten", True) else data[-1]
    if name == "Embedding":
        return a["input_dim"], a["output_dim"]
    if name == "UpSampling":
        return data[1], 1, *[2 * a["scale"] - a["scale"] % 2] * 2
    return (data[a.get("axis", -1 if name == "LayerNorm" else min(1, len(data) - 1))],)


def tangle(seed):
    """Element-wise nodes that share values and read them turned, flipped and broadcast: a test of fusing."""
    draw, graph = Draw(seed), tb.Graph()
    nodes = [graph.add_input("input1"), graph.add_input("input0")]
    moves = [
        lambda x, y: graph.add(draw.choice(["elemwise_add", "elemwise_sub", "_maximum"]), x, y),
        lambda x, y: graph.add(draw.choice(["relu", "tanh", "negative"]), x),
        lambda x, y: graph.add("elemwise_add", x, graph.add("transpose", y)),
        lambda x, y: graph.add("elemwise_sub", x, graph.add("reverse", y, axis=(draw.randrange(2),))),
        lambda x, y: graph.add("broadcast_add", x, graph.add("slice_axis", y, axis=0, begin=1, end=2)),
    ]
    for _ in range(10):
        (move,) = draw.choices(moves, [3, 3, 1, 1, 1])
        nodes.append(move(nodes[-1], draw.choice(nodes[-3:])))
    heads = [draw.choice(nodes[2:-1]), nodes[-1]]
    graph = graph.with_outputs(heads)
    return graph, _values(dict.fromkeys(graph.inputs, (5, 5)), seed)


def depthwise(side):
    graph = tb.Graph()
    window = {"kernel": (side, side), "pad": (1, 1), "stride": (2, 2)}
    x = graph.add("Convolution", graph.add_input("input0"), name="op", num_filter=3, num_group=3, **window)
    graph.add("relu", graph.add("BatchNorm", x, name="norm"))
    shapes = {"input0": (2, 3, 9, 8), "op_weight": (3, 1, side, side)}
    return graph, _values(dict.fromkeys(graph.inputs, (3,)) | shapes, side)


def _values(shapes, seed):
    random = np.random.default_rng(seed)
    return {
        key: random.uniform(0.1 if key.endswith("var") else -2, 2, shape).astype(np.float32)
        for key, shape in shapes.items()
    }
