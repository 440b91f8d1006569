"""Each operator against a plain formula, with its input in either memory order."""

import random

import numpy as np
import pytest

from cached_op.small_graphs import assert_close, normal, run_node
from tensorbaton._mxnet.operators import OPERATORS, TABLE

X, Y = normal(2, 4, 6, 5), normal(2, 4, 6, 5, seed="y")
POSITIVE, SMALL, COLUMN = np.abs(X) + 0.5, normal(2, 4, 3, 2), normal(1, 4, 1, 1)
GAMMA, BETA, MEAN = (normal(4, seed=role) for role in ("gamma", "beta", "mean"))
STATISTICS, LABEL = (GAMMA, BETA, MEAN, GAMMA**2), np.zeros(2, int)
RAMP = np.array([[[[0.0, 4, 12]]]])
WIDTHS = {"pad_width": (0, 0, 0, 0, 1, 2, 3, 0), "constant_value": 7}


def per_channel(vector):
    return vector[:, None, None]


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def standard(x, axis, eps):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


def batch_norm(gamma, eps):
    return (X - per_channel(MEAN)) / np.sqrt(per_channel(GAMMA**2) + eps) * gamma + per_channel(BETA)


def padded(mode, **options):
    return np.pad(X, [(0, 0), (0, 0), (1, 2), (3, 0)], mode, **options)


NEIGHBOURS = np.stack([(X[:, max(c - 1, 0) : c + 2] ** 2).sum(1) for c in range(4)], 1)
SIGMOID = 1 / (1 + np.exp(-X))
ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
EXTREMES = {"power": np.power, "maximum": np.maximum, "minimum": np.minimum}
COMPARISONS = {"equal": np.equal, "not_equal": np.not_equal, "greater": np.greater, "lesser": np.less}
COMPARISONS |= {"greater_equal": np.greater_equal, "lesser_equal": np.less_equal}
COMPARISONS |= {name: getattr(np, name) for name in ("logical_and", "logical_or", "logical_xor")}
WHOLE, OTHER, TABLE_ROWS = X.round(), Y.round(), normal(3, 2)
OFFSETS = np.array([[[1, -2, 0, np.log(3)]]])

# fmt: off
CASES = [
    ("FullyConnected", [X, Y.reshape(2, -1), BETA[:2]], {"num_hidden": 2},
     X.reshape(2, -1) @ Y.reshape(2, -1).T + BETA[:2]),
    ("FullyConnected", [X, Y[0, 0]], {"num_hidden": 6, "flatten": False, "no_bias": True}, X @ Y[0, 0].T),
    ("BatchNorm", [X, *STATISTICS], {}, batch_norm(1, 1e-3)),
    ("_contrib_SyncBatchNorm", [X, *STATISTICS], {"fix_gamma": False, "eps": 0.5, "key": "k"},
     batch_norm(per_channel(GAMMA), 0.5)),
    ("InstanceNorm", [X, GAMMA, BETA], {}, standard(X, (2, 3), 1e-3) * per_channel(GAMMA) + per_channel(BETA)),
    ("LayerNorm", [X, GAMMA, BETA], {"axis": 1}, standard(X, 1, 1e-5) * per_channel(GAMMA) + per_channel(BETA)),
    *(("L2Normalization", [X], {"mode": mode}, X / np.sqrt((X**2).sum(axes, keepdims=True)))
      for mode, axes in (("instance", (1, 2, 3)), ("channel", 1), ("spatial", (2, 3)))),
    ("LRN", [X], {"nsize": 3, "alpha": 0.6}, X / (2 + 0.2 * NEIGHBOURS) ** 0.75),
    ("Pooling", [X], {"global_pool": True, "kernel": (2, 2)}, X.max((2, 3), keepdims=True)),
    ("Pooling", [X], {"global_pool": True, "pool_type": "avg"}, X.mean((2, 3), keepdims=True)),
    ("_contrib_AdaptiveAvgPooling2D", [RAMP], {"output_size": (1, 2)}, [[[[2, 8]]]]),
    ("_contrib_AdaptiveAvgPooling2D", [X], {}, X.mean((2, 3), keepdims=True)),
    ("UpSampling", [X], {"scale": 2, "sample_type": "nearest"}, X.repeat(2, 2).repeat(2, 3)),
    ("UpSampling", [RAMP, RAMP.repeat(2, 2).repeat(2, 3)],
     {"scale": 2, "sample_type": "nearest", "multi_input_mode": "sum"}, [[[[0, 0, 8, 8, 24, 24]] * 2]]),
    ("UpSampling", [RAMP, np.outer([0, 1, 2, 0], [0.25, 0.75, 0.75, 0.25])[None, None]],
     {"scale": 2, "sample_type": "bilinear", "num_filter": 1}, [[[[0, 1, 3, 6, 10, 9], [0, 2, 6, 12, 20, 18]]]]),
    ("_contrib_BilinearResize2D", [RAMP], {"height": 2, "width": 5}, [[[[0, 2, 4, 8, 12]] * 2]]),
    ("_contrib_BilinearResize2D", [RAMP], {"scale_height": 1, "scale_width": 2, "align_corners": False},
     [[[[0, 1, 3, 6, 10, 12]]]]),
    ("_contrib_BilinearResize2D", [RAMP, SMALL], {"mode": "like"}, [[[[0, 12]] * 3]]),
    *((op, [X], attributes, want) for act_type, want in (
        ("relu", X.clip(0)), ("sigmoid", SIGMOID), ("tanh", np.tanh(X)), ("softsign", X / (1 + abs(X))))
      for op, attributes in ((act_type, {}), ("Activation", {"act_type": act_type}))),
    ("Activation", [X * 100], {"act_type": "softrelu"}, np.log1p(np.exp(X.astype(float) * 100))),
    *(("LeakyReLU", [X], {"slope": slope}, np.where(X > 0, X, slope * X)) for slope in (-2, 0.1, 3)),
    *(("LeakyReLU", [X, gamma], {"act_type": "prelu"}, np.where(X > 0, X, per_channel(gamma) * X))
      for gamma in (np.tanh(GAMMA), GAMMA**2 + 0.9, GAMMA[:1])),
    ("LeakyReLU", [X], {"act_type": "elu"}, np.where(X > 0, X, 0.25 * np.expm1(X))),
    ("LeakyReLU", [X], {"act_type": "selu"}, 1.050701 * np.where(X > 0, X, 1.673263 * np.expm1(X))),
    ("LeakyReLU", [X], {"act_type": "rrelu"}, np.where(X > 0, X, 0.2295 * X)),
    ("hard_sigmoid", [X], {"alpha": 0.5}, (0.5 * X + 0.5).clip(0, 1)),
    ("clip", [X], {"a_min": -0.5, "a_max": 1}, X.clip(-0.5, 1)),
    ("softmax", [X + 200], {"temperature": 2}, softmax((X + 200).astype(float) / 2, -1)),
    ("log_softmax", [X], {"axis": 2}, np.log(softmax(X, 2))),
    ("SoftmaxActivation", [X], {}, softmax(X, -1)),
    ("SoftmaxActivation", [X], {"mode": "channel"}, softmax(X, 1)),
    ("SoftmaxOutput", [X, LABEL], {}, softmax(X, (1, 2, 3))),
    ("SoftmaxOutput", [X, LABEL], {"multi_output": True}, softmax(X, 1)),
    ("SoftmaxOutput", [X, LABEL], {"preserve_shape": True}, softmax(X, -1)),
    ("LogisticRegressionOutput", [X, LABEL], {}, SIGMOID),
    *((op, [X, LABEL], {}, X) for op in ("LinearRegressionOutput", "MAERegressionOutput")),
    *((op, [X], {}, X) for op in ("MakeLoss", "make_loss", "Dropout", "_copy", "BlockGrad")),
    ("Cast", [X], {"dtype": "float32"}, X),
    *((op, [X], {"dtype": "float16"}, X.astype(np.float16).astype(float)) for op in ("Cast", "amp_cast")),
    ("amp_cast", [np.array([257.0, 259, 1.006])], {"dtype": "bfloat16"}, [256, 260, 1 + 2**-7]),
    ("amp_multicast", [X, COLUMN], {"num_outputs": 2}, COLUMN),
    ("batch_dot", [X, Y], {"transpose_b": True}, X @ Y.swapaxes(2, 3)),
    ("batch_dot", [X[0], Y[0]], {"transpose_a": True}, X[0].swapaxes(1, 2) @ Y[0]),
    ("Embedding", [np.array([[[-3, 1.9, 2], [7, np.nan, np.inf]]]), TABLE_ROWS], {"input_dim": 3, "output_dim": 2},
     TABLE_ROWS[np.array([[[0, 1, 2], [2, 0, 2]]])]),
    ("where", [WHOLE, X, Y], {}, np.where(WHOLE, X, Y)),
    ("where", [np.array([0.0, -2]), X, Y], {}, [Y[0], X[1]]),
    ("_contrib_box_decode", [OFFSETS, np.array([[[10.0, 20, 4, 2]]])], {"std0": 0.5}, [[[10, 13, 14, 19]]]),
    ("_contrib_box_decode", [OFFSETS, np.array([[[8.0, 19, 12, 21]]])], {"format": "corner", "clip": np.log(2)},
     [[[12, 14, 16, 18]]]),
    ("logical_not", [WHOLE], {}, 1.0 * (WHOLE == 0)),
    *(case for name, function in COMPARISONS.items() for case in (
        (f"_{name}", [WHOLE, OTHER], {}, 1.0 * function(WHOLE, OTHER)),
        (f"broadcast_{name}", [WHOLE, OTHER[:1, :, :1]], {}, 1.0 * function(WHOLE, OTHER[:1, :, :1])),
        (f"_{name}_scalar", [WHOLE], {"scalar": 1}, 1.0 * function(WHOLE, 1)))),
    *((op, [X], {}, getattr(np, op)(X)) for op in (
        "abs", "negative", "square", "exp", "sign", "floor", "ceil", "sin", "cos", "zeros_like", "ones_like")),
    *((op, [POSITIVE], {}, getattr(np, op)(POSITIVE)) for op in ("reciprocal", "sqrt", "log")),
    ("rsqrt", [POSITIVE], {}, POSITIVE**-0.5),
    *(case for name, function in (ARITHMETIC | EXTREMES).items() for case in (
        (f"_{name}", [POSITIVE, Y], {}, function(POSITIVE, Y)),
        (f"broadcast_{name}", [POSITIVE, COLUMN], {}, function(POSITIVE, COLUMN)),
        (f"_{ {'add': 'plus', 'sub': 'minus'}.get(name, name) }_scalar", [POSITIVE], {"scalar": 1.5},
         function(POSITIVE, 1.5)))),
    *((f"_r{name}_scalar", [POSITIVE], {"scalar": 3}, want)
      for name, want in (("minus", 3 - POSITIVE), ("div", 3 / POSITIVE), ("power", 3**POSITIVE))),
    ("add_n", [X, Y, X], {}, 2 * X + Y),
    ("sum", [X], {}, [X.sum()]),
    ("mean", [X], {"axis": (2, -1), "keepdims": True}, X.mean((2, 3), keepdims=True)),
    ("max", [X], {"axis": 1, "exclude": True}, X.max((0, 2, 3))),
    ("min", [X], {"axis": 1}, X.min(1)),
    ("Concat", [X, Y[:, :1]], {}, np.concatenate([X, Y[:, :1]], 1)),
    ("stack", [X, Y], {"axis": -1}, np.stack([X, Y], -1)),
    ("SliceChannel", [X], {"num_outputs": 6, "axis": 2, "squeeze_axis": True}, X[:, :, 5]),
    ("slice", [X], {"begin": (None, -1, 1), "end": (1, None, 9), "step": (None, -2, 1)}, X[:1, ::-2, 1:]),
    ("slice_axis", [X], {"axis": -1, "begin": -3, "end": None}, X[..., 2:]),
    ("slice_like", [X, SMALL], {"axes": (2,)}, X[:, :, :3]),
    ("Crop", [X, SMALL], {"center_crop": True}, X[:, :, 1:4, 1:3]),
    ("Crop", [X], {"offset": (2, 1), "h_w": (4, 3)}, X[:, :, 2:, 1:4]),
    ("Flatten", [X], {}, X.reshape(2, -1)),
    ("Reshape", [X], {"shape": (0, -4, -1, 2, -3)}, X.reshape(2, 2, 2, 30)),
    ("Reshape", [X], {"shape": (-3, -2)}, X.reshape(8, 6, 5)),
    ("Reshape", [X], {"shape": (-1, 0), "reverse": True}, X.reshape(-1, 5)),
    ("Reshape", [X], {"target_shape": (7, 0, 3), "keep_highest": True}, X.reshape(2, -1, 3)),
    ("reshape_like", [X, normal(8, 30)], {}, X.reshape(8, 30)),
    ("transpose", [X], {}, X.T),
    ("SwapAxis", [X], {"dim1": 1, "dim2": 3}, X.swapaxes(1, 3)),
    ("expand_dims", [X], {"axis": -2}, X[..., None, :]),
    ("squeeze", [COLUMN], {}, COLUMN.ravel()),
    ("reverse", [X], {"axis": 3}, X[..., ::-1]),
    ("depth_to_space", [COLUMN], {"block_size": 2}, COLUMN.reshape(1, 1, 2, 2)),
    ("tile", [X], {"reps": (2, 1, 3)}, np.tile(X, (2, 1, 3))),
    ("repeat", [X], {"repeats": 2, "axis": 1}, X.repeat(2, 1)),
    ("broadcast_to", [COLUMN], {"shape": (2, 0, 6, 5)}, COLUMN + 0 * X),
    ("broadcast_axis", [COLUMN], {"axis": 2, "size": 3}, COLUMN.repeat(3, 2)),
    ("broadcast_like", [COLUMN, X], {}, COLUMN + 0 * X),
    ("Pad", [X], {"mode": "constant", **WIDTHS}, padded("constant", constant_values=7)),
    *(("Pad", [X], {"mode": mode, **WIDTHS}, padded(mode)) for mode in ("edge", "reflect")),
]
# fmt: on


@pytest.mark.parametrize(("op", "arrays", "attributes", "want"), CASES, ids=[case[0] for case in CASES])
def test_operator(op, arrays, attributes, want):
    for channels_last in (False, True):
        assert_close(run_node(op, *arrays, channels_last=channels_last, **attributes)[-1], np.asarray(want))


def test_every_row_of_the_table_has_a_case():
    tested = {OPERATORS[case[0]].names for case in CASES}
    untested = [row.names.split()[0] for row in TABLE if row.names not in tested]
    assert untested == ["Convolution", "Deconvolution", "_arange", "_contrib_box_nms"]  # in other files


def pooled(x, kernel, stride, pad, pool_type, pooling_convention, count_include_pad):
    padded_size = np.add(x.shape[2:], np.multiply(pad, 2))
    rounding = np.ceil if pooling_convention == "full" else np.floor
    out = np.empty((*x.shape[:2], *rounding((padded_size - kernel) / stride + 1).astype(int)))
    for at in np.ndindex(out.shape[2:]):
        start = np.multiply(at, stride) - pad
        stop = np.minimum(start + kernel, padded_size - pad)
        window = x[:, :, *map(slice, start.clip(0), stop.clip(0))].reshape(*x.shape[:2], -1)
        count = np.prod(stop - start) if count_include_pad else window.shape[2]
        total = window.sum(2) / (max(count, 1) if pool_type == "avg" else 1)
        out[:, :, *at] = window.max(2, initial=np.finfo(np.float32).min) if pool_type == "max" else total
    return out


def test_pooling_with_random_windows():
    rng = random.Random(0)
    for _ in range(200):
        rank = rng.randint(1, 3)
        size, kernel, stride, pad = (
            [rng.randint(*limits) for _ in range(rank)] for limits in ((4, 7), (1, 4), (1, 3), (0, 2))
        )
        x = normal(2, 3, *size) - 2  # negative, so that padding would win a careless maximum
        attributes = {"kernel": kernel, "stride": stride, "pad": pad, "count_include_pad": rng.random() < 0.5}
        attributes["pool_type"] = rng.choice(["max", "avg", "sum"])
        attributes["pooling_convention"] = rng.choice(["valid", "full"])
        (got,) = run_node("Pooling", x, channels_last=rng.random() < 0.5, **attributes)
        np.testing.assert_allclose(got, pooled(x, **attributes), rtol=1e-5, atol=1e-5)


def test_overflow_is_infinite_and_silent():
    with np.errstate(all="raise"):
        (got,) = run_node("exp", np.array([1e3, 1e300, np.nan]))
    np.testing.assert_array_equal(got, [np.inf, np.inf, np.nan])
