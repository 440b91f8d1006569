"""Outputs depend on their own window alone, and long sums keep their digits."""

import numpy as np
import pytest

from cached_op.small_graphs import normal, run_node
from cached_op.test_convolution_paths import by_definition
from tensorbaton._cached_op import tuning


@pytest.mark.parametrize("value", [1e4, 1e6, -1e9, 9.96921e36, np.inf, np.nan])
@pytest.mark.parametrize(("side", "pad", "tile"), [(25, 1, 4), (23, 0, 4), (7, 2, 2)])
@pytest.mark.parametrize("where", ["corner", "inside"])
def test_an_outlier_spoils_only_the_windows_that_hold_it(value, side, pad, tile, where):
    x, weight, bias = normal(2, 32, side, side), normal(32, 32, 3, 3) / 17, normal(32)
    x[1, 5, *((side - 1, 0) if where == "corner" else (3, 4))] = value
    (got,) = run_node("Convolution", x, weight, bias, kernel=(3, 3), pad=(pad, pad), num_filter=32)
    assert tuning.winograd_tile(np.moveaxis(got, 1, -1).shape, 32) == tile
    with np.errstate(all="ignore"):
        wanted = by_definition(x, weight, bias, (1, 1), (pad, pad), (1, 1))
    outside = np.abs(wanted).max(1, keepdims=True) < 100
    assert 0 < (~outside).sum() <= 9
    np.testing.assert_allclose(np.where(outside, got, 0), np.where(outside, wanted, 0), atol=1e-4)
    assert np.array_equal(np.isfinite(got), np.isfinite(wanted))


def test_a_blank_region_stays_exactly_blank():
    x = normal(1, 32, 24, 24)
    x[..., :10] = 0
    (got,) = run_node("Convolution", x, normal(32, 32, 3, 3), kernel=(3, 3), num_filter=32, no_bias=True)
    assert not got[..., :8].any()


LONG = 1_000_000


@pytest.mark.parametrize(
    ("op", "shape", "attributes", "wanted"),
    [
        ("mean", (LONG, 2), {"axis": (0,)}, 0.1),
        ("sum", (LONG, 2), {"axis": (0,)}, 0.1 * LONG),
        ("softmax", (LONG, 2), {"axis": 0}, 1 / LONG),
        ("L2Normalization", (1, LONG, 2), {"mode": "channel"}, LONG**-0.5),
        ("_contrib_AdaptiveAvgPooling2D", (1, 1, LONG, 2), {"output_size": (1, 2)}, 0.1),
        ("Pooling", (1, 2, 120_001), {"kernel": (60_000,), "stride": (30_000,), "pool_type": "avg"}, 0.1),
    ],
)
def test_long_sums(op, shape, attributes, wanted):
    (got,) = run_node(op, np.full(shape, 0.1, np.float32), **attributes)
    np.testing.assert_allclose(got, wanted, rtol=2e-6)


@pytest.mark.parametrize("convention", ["valid", "full"])
def test_long_windows_with_padding(convention):
    x = normal(1, 2, 700)
    window = {"kernel": (200,), "stride": (130,), "pad": (40,), "pooling_convention": convention}
    (got,) = run_node("Pooling", x, pool_type="sum", **window)
    starts = range(-40, 700 + 40 - 200 + (130 if convention == "full" else 1), 130)
    wanted = np.stack([x[..., max(start, 0) : start + 200].sum(-1) for start in starts], -1)
    np.testing.assert_allclose(got, wanted, atol=1e-4)
