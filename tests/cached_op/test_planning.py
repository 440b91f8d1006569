"""Folding, working in place and reusing memory must not show in the results."""

import random
import tracemalloc

import numpy as np
import pytest

import tensorbaton as tb
from cached_op.small_graphs import assert_close, normal, run_node

SHAPE = (2, 4, 4, 4)
FOLDABLE = [
    ("Convolution", 1, {"kernel": (3, 3), "pad": (1, 1), "num_filter": 4}, [(4, 4, 3, 3), (4,)]),
    ("Convolution", 1, {"kernel": (1, 1), "num_filter": 4, "no_bias": True}, [(4, 4, 1, 1)]),
    (
        "Convolution",
        1,
        {"kernel": (3, 3), "pad": (1, 1), "num_filter": 4, "num_group": 4},
        [(4, 1, 3, 3), (4,)],
    ),
    *(("BatchNorm", 1, {"fix_gamma": False, "axis": axis}, [(4,)] * 4) for axis in (1, 1, 1, 3)),
]
# Each keeps SHAPE: (operator, inputs, attributes, shapes of its weights).
LAYERS = [
    *FOLDABLE,
    *((op, 1, {}, []) for op in ("relu", "negative", "tanh", "_copy", "transpose", "softmax", "LeakyReLU")),
    *((op, 2, {}, []) for op in ("elemwise_add", "elemwise_sub", "_maximum")),
    ("add_n", 3, {}, []),
    ("reverse", 1, {"axis": 2}, []),
    ("Reshape", 1, {"shape": SHAPE}, []),
    ("Pooling", 1, {"kernel": (3, 3), "pad": (1, 1)}, []),
    ("LeakyReLU", 1, {"act_type": "elu"}, []),
]


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs_equal_their_nodes_run_one_at_a_time(seed):
    rng = random.Random(seed)
    for _ in range(10):
        graph, arrays = tb.Graph(), {}
        values = {graph.add_input("data"): normal(*SHAPE)}
        for number in range(14):
            op, count, attributes, shapes = rng.choice(LAYERS)
            attributes = {"axes": (0, 2, 3, 1)} if op == "transpose" else attributes
            sources = rng.choices(list(values), [3**age for age in range(len(values))], k=count)
            weights = {
                f"w{number}_{i}": normal(*shape, seed=f"{number} {i}") / 3 for i, shape in enumerate(shapes)
            }
            if op == "BatchNorm":
                weights[f"w{number}_3"] = weights[f"w{number}_3"] ** 2 + 0.2
            name = graph.add(op, *sources, *map(graph.add_input, weights), **attributes)
            (values[name],) = run_node(op, *map(values.get, sources), *weights.values(), **attributes)
            arrays |= weights
        heads = [name, *rng.sample(list(values), rng.randint(0, 2))]
        passed = {key: arrays.pop(key) for key in list(arrays) if rng.random() < 0.1} | {
            "data": values["data"]
        }
        op = tb.CachedOp(graph.with_outputs(heads), arrays, static_shape=True)
        op(
            **{key: np.full_like(passed[key], np.nan) for key in op.inputs}
        )  # spoils whatever is read unwritten
        for head, got in zip(heads, op(**{key: passed[key] for key in op.inputs}), strict=True):
            np.testing.assert_allclose(got, values[head], rtol=1e-4, atol=1e-4)


def chain(*layers):
    graph = tb.Graph()
    x = graph.add_input("data")
    for op, attributes in layers:
        x = graph.add(op, x, **attributes)
    return graph


@pytest.mark.parametrize(
    ("layer", "buffers"),
    [(("relu", {}), 1), (("Pooling", {"kernel": (3,), "pad": (1,)}), 2)],
    ids=["in place", "reuse"],
)
def test_workspace_does_not_grow_with_depth(layer, buffers):
    op, x = tb.CachedOp(chain(*[layer] * 30), {}), normal(1, 2**8, 2**10)
    op(data=x)
    tracemalloc.start()
    try:
        op(data=x)
        assert tracemalloc.get_traced_memory()[1] < (buffers + 1.5) * x.nbytes  # one more is the output
    finally:
        tracemalloc.stop()


def test_folded_batch_norm_adds_no_calls():
    convolution = ("Convolution", {"kernel": (1, 1), "num_filter": 4})
    params = {"convolution0_weight": normal(4, 4, 1, 1), "convolution0_bias": normal(4)}
    params |= {f"batchnorm0_{role}": np.ones(4) for role in ("gamma", "beta", "moving_mean", "moving_var")}
    plans = [
        tb.CachedOp(graph, params)._program.plan([normal(*SHAPE)])
        for graph in (chain(convolution), chain(convolution, ("BatchNorm", {})))
    ]
    assert len(plans[0].steps) == len(plans[1].steps)


def test_one_weight_under_two_convolutions_is_folded_apart():
    graph = tb.Graph()
    x, weight = graph.add_input("data"), graph.add_input("weight")
    params = {"weight": np.ones((1, 1, 1, 1))}
    for name, variance in (("a", 4.0), ("b", 16.0)):
        y = graph.add("Convolution", x, weight, kernel=(1, 1), num_filter=1, no_bias=True)
        graph.add("BatchNorm", y, name=name, eps=0)
        params |= {f"{name}_{role}": [0.0] for role in ("gamma", "beta", "moving_mean")}
        params[f"{name}_moving_var"] = [variance]
    image = normal(1, 1, 2, 2)
    half, quarter = tb.CachedOp(graph.with_outputs(["a", "b"]), params)(data=image)
    assert_close(half, image / 2)
    assert_close(quarter, image / 4)
