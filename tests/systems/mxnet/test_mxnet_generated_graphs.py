"""The reference against real MXNet on random graphs, where folding, fusing and reuse of buffers meet."""

import random

import pytest
from mxnet import name as naming
from mxnet import sym
from side_by_side import compare


def convolution(rng, x, channels, other):
    kernel, dilate = rng.choice([1, 3, 3, 3, 5]), rng.choice([1, 1, 1, 2])
    window = {"kernel": (kernel,) * 2, "dilate": (dilate,) * 2, "pad": (kernel // 2 * dilate,) * 2}
    groups = rng.choice([1, 1, 1, 2, channels])
    return sym.Convolution(x, num_filter=channels, num_group=groups, no_bias=rng.random() < 0.5, **window)


def batch_norm(rng, x, channels, other):
    return sym.BatchNorm(x, fix_gamma=rng.random() < 0.3, eps=rng.choice([1e-5, 0.1]))


def activation(rng, x, channels, other):
    return sym.Activation(x, act_type=rng.choice(["relu", "relu", "relu", "tanh"]))


def narrowed_concat(rng, x, channels, other):
    return sym.Convolution(sym.Concat(x, other), kernel=(1, 1), num_filter=channels)


def swapped_halves(rng, x, channels, other):
    first, second = sym.SliceChannel(x, num_outputs=2)
    return sym.Concat(sym.relu(second), first)


def shuffled_channels(rng, x, channels, other):
    return sym.Reshape(
        sym.SwapAxis(sym.Reshape(x, shape=(0, -4, 2, -1, -2)), dim1=1, dim2=2), shape=(0, -3, -2)
    )


def down_and_up(rng, x, channels, other):
    smaller = sym.Convolution(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), num_filter=channels)
    return sym.Crop(sym.UpSampling(smaller, scale=2, sample_type="nearest"), other)


# Each keeps the shape, so that any two values can be joined.
LAYERS = [
    *[convolution, batch_norm, activation, lambda rng, x, channels, other: x + other] * 4,
    narrowed_concat,
    swapped_halves,
    shuffled_channels,
    down_and_up,
    lambda rng, x, channels, other: other - x * 0.5,
    lambda rng, x, channels, other: x * sym.sigmoid(other),
    lambda rng, x, channels, other: (x + 1.5) * -0.75,
    lambda rng, x, channels, other: sym.add_n(x, other, x),
    lambda rng, x, channels, other: sym.clip(x, 0, 6),
    lambda rng, x, channels, other: sym.Dropout(x),
    lambda rng, x, channels, other: sym.LeakyReLU(x, act_type=rng.choice(["leaky", "prelu", "elu"])),
    lambda rng, x, channels, other: sym.Pooling(
        x, kernel=(3, 3), pad=(1, 1), pool_type=rng.choice(["max", "avg"])
    ),
    lambda rng, x, channels, other: sym.broadcast_add(
        x, sym.Pooling(other, global_pool=True, pool_type="avg")
    ),
]


@pytest.mark.parametrize("seed", range(200))
def test_random_graph(seed, tmp_path):
    rng = random.Random(seed)
    channels = rng.choice([4, 6, 32, 64, 128])  # wide layers take other routes than narrow ones
    values = [sym.var("data")]
    with naming.NameManager():
        for _ in range(rng.randint(2, 14)):
            source = values[-1] if rng.random() < 0.8 else rng.choice(values)
            values.append(rng.choice(LAYERS)(rng, source, channels, rng.choice(values)))
        heads = [values[-1], *rng.sample(values[1:-1], rng.randint(0, min(2, len(values) - 2)))]
        heads.append(sym.FullyConnected(sym.Pooling(rng.choice(values), global_pool=True), num_hidden=5))
    rng.shuffle(heads)
    shapes = [(rng.randint(1, 3), channels, rng.randint(2, 30), rng.randint(2, 30)) for _ in range(2)]
    flags = rng.choice([{}, {"static_alloc": True}, {"static_alloc": True, "static_shape": True}])
    compare(sym.Group(heads), tmp_path, *shapes, shapes[0], **flags)
