"""Real MXNet loads the files that we write, and we load its."""

import mxnet as mx
import numpy as np
import pytest
from mxnet.gluon.model_zoo import vision
from side_by_side import assert_same, make_inputs, make_weights, run_mxnet

import tensorbaton as tb
from tensorbaton_conformance import networks

DTYPES = ["float16", "float32", "float64", "int8", "uint8", "int32", "int64"]
ARRAYS = {f"arg:{dtype}": np.arange(24).reshape(2, 3, 4).astype(dtype) for dtype in DTYPES}


def assert_identical(got, want):
    assert list(got) == list(want)
    for name, array in want.items():
        assert (got[name].dtype, got[name].shape) == (array.dtype, array.shape), name
        np.testing.assert_array_equal(got[name], array)


def test_mxnet_loads_our_params(tmp_path):
    arrays = ARRAYS | {"aux:transposed": np.arange(6, dtype="float32").reshape(2, 3).T, "größe": np.ones(1)}
    tb.save_params(tmp_path / "ours.params", arrays)
    loaded = mx.nd.load(str(tmp_path / "ours.params"))
    assert_identical({name: array.asnumpy() for name, array in loaded.items()}, arrays)


def test_we_load_its_params(tmp_path):
    mx.nd.save(
        str(tmp_path / "its.params"), {name: mx.nd.array(x, dtype=x.dtype) for name, x in ARRAYS.items()}
    )
    assert_identical(tb.load_params(tmp_path / "its.params"), ARRAYS)


@pytest.mark.parametrize("storage", ["csr", "row_sparse"])
@pytest.mark.parametrize("share_kept", [0, 0.1, 1])
def test_its_sparse_arrays_come_back_dense(storage, share_kept, tmp_path):
    values = np.random.default_rng(0).random((9, 7), dtype="float32")
    dense = np.where(values < share_kept, values, 0)
    mx.nd.save(str(tmp_path / "its.params"), {"weight": mx.nd.array(dense).tostype(storage)})
    assert_identical(tb.load_params(tmp_path / "its.params"), {"weight": dense})


def test_scalars_and_empty_arrays_go_both_ways(tmp_path):
    arrays = {"scalar": np.array(2.5, "float32"), "empty": np.zeros((0, 3), "float32")}
    tb.save_params(tmp_path / "ours.params", arrays)
    with mx.np_shape():
        mx.nd.save(str(tmp_path / "its.params"), mx.nd.load(str(tmp_path / "ours.params")))
    assert_identical(tb.load_params(tmp_path / "its.params"), arrays)


@pytest.mark.filterwarnings("ignore:Cannot decide type")  # Gluon says so of its own exports too
def test_a_gluon_export_runs_and_survives_our_saving_it(tmp_path):
    net = vision.mobilenet_v2_0_25(prefix="net_")
    net.initialize(mx.init.MSRAPrelu())
    net.hybridize()
    inputs = make_inputs({"data": (2, 3, 64, 64)})
    want = [net(mx.nd.array(inputs["data"])).asnumpy()]
    net.export(str(tmp_path / "its"))
    theirs = tmp_path / "its-symbol.json", tmp_path / "its-0000.params"
    assert_same(tb.CachedOp(*theirs)(**inputs), want, "the export")

    ours = str(tmp_path / "ours-symbol.json"), str(tmp_path / "ours-0000.params")
    tb.Graph.load(theirs[0]).save(ours[0])
    tb.save_params(ours[1], tb.load_params(theirs[1]))
    imported = mx.gluon.SymbolBlock.imports(ours[0], ["data"], ours[1])
    assert_same([imported(mx.nd.array(inputs["data"])).asnumpy()], want, "our copy of the export")


def test_mxnet_runs_a_graph_built_in_python(tmp_path):
    graph = tb.Graph()
    x = graph.add_input("data")
    with tb.name_scope("stem"):
        x = graph.add("Convolution", x, name="conv", kernel=(3, 3), num_filter=8)
        x = graph.add("BatchNorm", x, name="bn", fix_gamma=False)
    graph.add("FullyConnected", graph.add("Activation", x, act_type="relu"), name="fc", num_hidden=3)
    graph.save(tmp_path / "ours-symbol.json")
    symbol, shapes = mx.sym.load(str(tmp_path / "ours-symbol.json")), {"data": (2, 3, 6, 6)}
    assert symbol.list_inputs() == list(graph.inputs)
    weights, inputs = make_weights(symbol, shapes), make_inputs(shapes)
    op = tb.CachedOp(graph, {name: array.asnumpy() for name, array in weights.items()})
    assert_same(op(**inputs), run_mxnet(symbol, weights, inputs), "the graph")


@pytest.mark.parametrize("name", networks.NAMES)
def test_mxnet_agrees_with_the_oracle_on_the_suites_checkpoints(name, tmp_path):
    checkpoint = networks.write(name, tmp_path)
    inputs = make_inputs(checkpoint.network.inputs)
    got = run_mxnet(mx.sym.load(checkpoint.symbol_path), mx.nd.load(checkpoint.params_path), inputs)
    assert_same(got, checkpoint.evaluate(**inputs), name)
