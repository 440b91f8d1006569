"""Checkpoints found in the wild against outputs recorded from MXNet 1.9.1, kept beside the repository."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import tensorbaton as tb
from tensorbaton_conformance.networks.recipe import make

DATA = Path(__file__).resolve().parents[3].parent / "shared" / "data" / "mxnet"


def read(name):
    return json.loads((DATA / name).read_text())


MODELS = sorted(path.name.removesuffix(".shapes.json") for path in DATA.glob("*.shapes.json"))
PARAMS_FILES = read("params.expected.json")


def assert_matches(got, want):
    assert got.shape == want.shape
    assert got.dtype == np.float32
    assert np.abs(got - want).max() <= 1e-4 * np.abs(want).max()


def weights(model):
    if model["weights"] != "recipe":
        return DATA / model["weights"]
    return {name: make(name, tuple(shape)) for name, shape in (model["args"] | model["aux"]).items()}


def image(model, name="data"):
    return make(name, tuple(model["inputs"]["data"])) * model["data_scale"] + model["data_offset"]


@pytest.mark.parametrize("name", MODELS)
def test_model(name, tmp_path):
    model = read(f"{name}.shapes.json")
    graph = tb.Graph.load(DATA / model["symbol"])
    assert graph.inputs == model["list_inputs"]
    assert graph.outputs == list(model["outputs"])
    for op, attributes in (model["patch"] or {}).items():
        graph = graph.with_attributes(op, **attributes)
    graph.save(tmp_path / "again.json")
    graph = tb.Graph.load(tmp_path / "again.json")

    keys = [f"out{position}" for position in range(len(graph.outputs))]
    if model["logits_from"]:
        graph = graph.with_outputs([*graph.outputs, model["logits_from"]])
        keys.append("logits")
    op = tb.CachedOp(graph, weights(model))
    with np.load(DATA / f"{name}.golden.npz") as golden:
        compared = set()
        for prefix, data in (("", "data"), ("alt_", "data1")):
            for key, got in zip(keys, op(data=image(model, data)), strict=True):
                if prefix + key in golden:
                    assert_matches(got, golden[prefix + key])
                    compared.add(prefix + key)
        assert compared == set(golden)


@pytest.mark.parametrize("weights_by", ["params", "keyword"])
@pytest.mark.parametrize("case", read("ops.cases.json"), ids=lambda case: f"{case['id']}-{case['op']}")
def test_operator(case, weights_by, tmp_path):
    (tmp_path / "op.json").write_text(json.dumps(case["symbol"]))
    inputs = {name: make(name, tuple(shape)) for name, shape in case["inputs"].items()}
    params = {name: inputs.pop(name) for name in list(inputs) if name != "data" and weights_by == "params"}
    outputs = tb.CachedOp(tmp_path / "op.json", params)(**inputs)
    with np.load(DATA / "ops.golden.npz") as golden:
        assert len(outputs) == sum(key.startswith(f"{case['id']}_") for key in golden)
        for position, got in enumerate(outputs):
            want = golden[f"{case['id']}_out{position}"]
            empty = want == np.finfo(np.float32).min  # or these windows would set the tolerance
            assert np.array_equal(got[empty], want[empty])
            assert_matches(np.where(empty, 0, got), np.where(empty, 0, want))


@pytest.mark.parametrize("name", PARAMS_FILES)
def test_params_file(name):
    found = [
        (
            key if isinstance(key, str) else None,
            a.dtype,
            list(a.shape),
            hashlib.sha256(a.tobytes()).hexdigest(),
        )
        for key, a in tb.load_params(DATA / name).items()
    ]
    assert found == [(a["name"], a["dtype"], a["shape"], a["sha256"]) for a in PARAMS_FILES[name]]


def test_old_inception_names_the_node_and_the_remedy():
    model = read("inception-bn-legacy.shapes.json")
    op = tb.CachedOp(DATA / model["symbol"], weights(model))
    with pytest.raises(ValueError, match=r'ch_concat_3c_chconcat.*14.*13.*pooling_convention="full"'):
        op(data=image(model))


def test_operator_from_a_fork_is_refused_by_name():
    with pytest.raises(ValueError, match=r"ChannelwiseConvolution at .*: unknown operator"):
        tb.CachedOp(DATA / "mobilenet-forkop-symbol.json", {})
