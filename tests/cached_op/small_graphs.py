import json
import zlib

import numpy as np

import tensorbaton as tb


def normal(*shape, seed=""):
    return np.random.default_rng([zlib.crc32(seed.encode()), *shape]).normal(size=shape).astype(np.float32)


def one_node(op, inputs=1, **attributes):
    """A graph from "data", "data1"... to a node called "op"."""
    graph = tb.Graph()
    graph.add(
        op, *(graph.add_input(f"data{number or ''}") for number in range(inputs)), name="op", **attributes
    )
    return graph


def run_node(op, *arrays, channels_last=False, **attributes):
    """The operator's outputs. With `channels_last`, its first input lies in memory as after a convolution."""
    graph = tb.Graph()
    given = {graph.add_input(f"x{number}"): array for number, array in enumerate(arrays)}
    sources, rank = list(given), arrays[0].ndim
    if channels_last and rank > 2:
        given["x0"] = np.moveaxis(arrays[0], 1, -1)
        sources[0] = graph.add("transpose", "x0", axes=(0, rank - 1, *range(1, rank - 1)))
    graph.add(op, *sources, **attributes)
    first = given.pop("x0")
    return tb.CachedOp(graph, given)(x0=first)


def write_nodes(path, *nodes, heads=None):
    """A symbol file of (op, name, input positions, attributes), however wrong."""
    records = [
        {"op": op, "name": name, "inputs": [[index, 0] for index in inputs], "attrs": attrs}
        for op, name, inputs, attrs in nodes
    ]
    path.write_text(json.dumps({"nodes": records, "heads": heads or [[len(nodes) - 1, 0]]}))
    return path


DATA = ("null", "data", [], {})


def assert_close(got, want, tolerance=1e-5):
    assert got.shape == want.shape
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max())
