"""The suite's networks can tell right from wrong, and the oracle agrees with real MXNet's recorded outputs."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest

import tensorbaton as tb
from tensorbaton_conformance import networks

SMALL = ["resnet-small", "resnet-small-fused", "tiny-convolution", "batch-norms", "branches"]
GOLDEN = Path(__file__).parent / "mxnet-1.9.1-outputs.npz"


@pytest.mark.parametrize("name", [*SMALL, "resnet-18"])
def test_the_oracle_gives_what_mxnet_gave(name, tmp_path):
    """The recording holds the first head for image 0, from the `mxnet` adapter."""
    checkpoint = networks.write(name, tmp_path)
    with np.load(GOLDEN) as recorded:
        assert networks.error(checkpoint.evaluate(data=checkpoint.input(0))[:1], [recorded[name]]) < 5e-5


@pytest.mark.parametrize("name", SMALL)
def test_no_image_or_variant_could_pass_for_another(name, tmp_path):
    checkpoint, other = networks.write(name, tmp_path), networks.write(name, tmp_path, variant=1)
    results = [checkpoint.evaluate(data=checkpoint.input(index)) for index in range(20)]
    results.append(other.evaluate(data=checkpoint.input(0)))
    closest = min(networks.error(a[:1], b[:1]) for a, b in itertools.combinations(results, 2))
    assert closest > 100 * networks.TOLERANCE


def test_fusing_drops_batch_norms_and_keeps_the_logits(tmp_path):
    plain, fused = networks.write("resnet-small", tmp_path), networks.write("resnet-small-fused", tmp_path)
    counts = [sum(layer.op == "BatchNorm" for layer in one.network.layers) for one in (plain, fused)]
    assert counts == [12, 5]
    assert networks.error(fused.evaluate(data=plain.input(0)), plain.evaluate(data=plain.input(0))) < 1e-5


def test_resnet_18_has_the_size_of_mxnets(tmp_path):
    checkpoint = networks.write("resnet-18", tmp_path)
    assert len(tb.Graph.load(checkpoint.symbol_path).inputs) == 100  # MXNet's 101, less the label
    assert checkpoint.multiply_adds() == pytest.approx(1.82e9, rel=0.01)


@pytest.mark.parametrize("got", [[], [[1.0, np.nan]], [[1.0]], [[[1.0, 2.0]]], [[1.0, 2.0]] * 2])
def test_outputs_that_cannot_be_compared_are_infinitely_wrong(got):
    assert networks.error(got, [[1.0, 2.0]]) == math.inf


def test_error_is_relative_to_each_head():
    assert networks.error([[100.0], [1.0, -2.5]], [[101.0], [1.0, -2.0]]) == 0.25


def test_an_unknown_name_lists_the_known_ones(tmp_path):
    with pytest.raises(ValueError, match=r"resnet18.*resnet-18"):
        networks.write("resnet18", tmp_path)
