"""Every way of computing a convolution, against the definition in float64."""

import random

import numpy as np
import pytest

import tensorbaton as tb
from cached_op.small_graphs import assert_close, normal, one_node, run_node
from tensorbaton._cached_op import blas, tuning


def by_definition(x, weight, bias, stride, pad, dilate, num_group=1):
    x = np.pad(x.astype(float), [(0, 0), (0, 0), *zip(pad, pad, strict=True)])
    spans = np.multiply(dilate, np.subtract(weight.shape[2:], 1)) + 1
    out = np.empty((len(x), len(weight), *((x.shape[2:] - spans) // stride + 1)))
    filters = weight.reshape(num_group, len(weight) // num_group, -1)
    for at in np.ndindex(out.shape[2:]):
        starts = np.multiply(at, stride)
        window = x[:, :, *map(slice, starts, starts + spans, dilate)].reshape(len(x), num_group, -1)
        out[:, :, *at] = np.einsum("ngi,gki->ngk", window, filters).reshape(len(x), -1) + bias
    return out


def random_geometry(rng):
    rank, groups, pointwise = rng.randint(1, 3), rng.choice([1, 1, 2, 3]), rng.random() < 0.3

    def each_axis(*options):
        return tuple(rng.choice(options) for _ in range(rank))

    geometry = {"stride": each_axis(1, 2, 3), "pad": each_axis(0, 0, 1, 2), "dilate": each_axis(1, 2)}
    weight = normal(
        groups * rng.choice([1, 2]), rng.choice([1, 3]), *(each_axis(1) if pointwise else each_axis(1, 2, 3))
    )
    x = normal(rng.randint(1, 3), weight.shape[1] * groups, *each_axis(5, 6, 9))
    return x, weight, geometry | {"num_group": groups}


@pytest.fixture(params=["whole", "in bands", "in panels"])
def _bands(request, monkeypatch):
    monkeypatch.setattr(blas, "skips_packing", lambda: request.param == "in panels")
    if request.param == "in panels":
        monkeypatch.setattr(tuning, "PANEL_COLUMNS", 1)
        monkeypatch.setattr(tuning, "suits_panels", lambda inner, columns: True)
        monkeypatch.setattr(tuning, "strip_rows", lambda inner: 4)
    if request.param == "in bands":
        for name in ("PATCH_BAND_BYTES", "PATCH_BAND_ROWS", "WINOGRAD_BAND_BYTES", "WINOGRAD_BAND_TILES"):
            monkeypatch.setattr(tuning, name, 7)


@pytest.mark.usefixtures("_bands")
def test_random_geometries_with_weights_fixed_or_passed():
    rng = random.Random(0)
    for _ in range(120):
        x, weight, geometry = random_geometry(rng)
        arrays = {"op_weight": weight} | ({"op_bias": normal(len(weight))} if rng.random() < 0.6 else {})
        graph = one_node(
            "Convolution",
            kernel=weight.shape[2:],
            num_filter=len(weight),
            no_bias=len(arrays) == 1,
            **geometry,
        )
        params = {name: arrays.pop(name) for name in list(arrays) if rng.random() < 0.6}
        (got,) = tb.CachedOp(graph, params)(data=x, **arrays)
        assert_close(got, by_definition(x, weight, (params | arrays).get("op_bias", 0), **geometry))


@pytest.mark.usefixtures("_bands")
@pytest.mark.parametrize("tile", [2, 4])
def test_winograd_at_every_remainder(tile, monkeypatch):
    monkeypatch.setattr(tuning, "winograd_tile", lambda output, channels: tile)
    weight, bias = normal(5, 4, 3, 3), normal(5)
    for height in range(3, 16):
        x, pad = normal(1 + height % 3, 4, height, 18 - height), (height % 3, height % 2)
        (got,) = run_node("Convolution", x, weight, bias, kernel=(3, 3), pad=pad, num_filter=5)
        assert_close(got, by_definition(x, weight, bias, (1, 1), pad, (1, 1)), tolerance=2e-5)


def test_large_image_with_three_planes():
    x, weight, geometry = (
        normal(1, 3, 80, 81),
        normal(4, 3, 7, 7),
        {"stride": (4, 4), "pad": (3, 3), "dilate": (1, 1)},
    )
    (got,) = run_node("Convolution", x, weight, kernel=(7, 7), num_filter=4, no_bias=True, **geometry)
    assert_close(got, by_definition(x, weight, 0, **geometry))


def test_deconvolution_is_the_transpose_of_convolution():
    rng = random.Random(1)
    for _ in range(60):
        x, weight, geometry = random_geometry(rng)
        forward = by_definition(x, weight, 0, **geometry)
        y, bias = normal(*forward.shape), normal(x.shape[1])
        spans = np.multiply(geometry["dilate"], np.subtract(weight.shape[2:], 1)) + 1
        adj = (x.shape[2:] + np.multiply(2, geometry["pad"]) - spans) % geometry["stride"]
        attributes = {"kernel": weight.shape[2:], "num_filter": x.shape[1], "adj": adj, **geometry}
        (back,) = run_node("Deconvolution", y, weight, bias, no_bias=False, **attributes)
        assert back.shape == x.shape
        without_bias = np.moveaxis(back, 1, -1) - bias
        assert np.vdot(without_bias, np.moveaxis(x, 1, -1)) == pytest.approx(np.vdot(forward, y), abs=2e-3)


def test_deconvolution_to_a_target_shape():
    x, weight = np.array([[[1.0, 10, 100]]]), np.array([[[1.0, 2, 3]]])
    (got,) = run_node("Deconvolution", x, weight, kernel=(3,), stride=(2,), num_filter=1, target_shape=(6,))
    assert got.tolist() == [[[2, 13, 20, 130, 200, 300]]]


@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (3, 1), (3, 2)])
def test_panels_at_their_real_size_on_any_blas(kernel, stride, monkeypatch):
    monkeypatch.setattr(blas, "skips_packing", lambda: True)
    x, weight, bias = normal(2, 64, 23, 29), normal(192, 64, kernel, kernel), normal(192)
    geometry = {"stride": (stride, stride), "pad": (kernel // 2,) * 2, "dilate": (1, 1)}
    graph = one_node("Convolution", kernel=(kernel, kernel), num_filter=192, **geometry)
    (got,) = tb.CachedOp(graph, {"op_weight": weight, "op_bias": bias})(data=x)
    assert_close(got, by_definition(x, weight, bias, **geometry))
