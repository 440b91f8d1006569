import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorbaton as tb
from tensorbaton_conformance import networks

WAIT = 120
FLAGS = [{}, {"static_alloc": True}, {"static_shape": True}]
ROW = np.array([[1, 2]], np.float32)


def layer(**options):
    """Gives [[x + y, x - y]] for [[x, y]]."""
    graph = tb.Graph()
    graph.add("FullyConnected", graph.add_input("data"), name="fc", num_hidden=2, no_bias=True)
    params = options.pop("params", {"fc_weight": np.array([[1.0, 1], [1, -1]])})
    return tb.CachedOp(graph, params, **{"device": "cuda:0", **options})


def chain(*operators):
    graph = tb.Graph()
    x = graph.add_input("data")
    for operator in operators:
        x = graph.add(operator, x)
    return tb.CachedOp(graph, {}, device="cuda:0")


@pytest.mark.parametrize(("name", "flags"), [("resnet-small", FLAGS[2]), ("tiny-convolution", FLAGS[0])])
def test_a_network_matches_the_oracle_with_one_upload_and_one_wait(cupy, counts, tmp_path, name, flags):
    network = networks.write(name, tmp_path)
    with tb.device_scope("cuda:1"):
        op = tb.CachedOp(network.symbol_path, network.params_path, **flags)
    for _ in range(2):  # under static_shape the second call records
        op(data=network.input(0))
    counts.clear()
    outputs = op.clone()(data=network.input(1))
    assert [counts[what] for what in ("uploads", "pageable uploads", "downloads", "waits")] == [1, 0, 0, 1]
    with cupy.cuda.Device(1):
        got = [output.get() for output in outputs]
    assert networks.error(got, network.evaluate(data=network.input(1))) <= networks.TOLERANCE


def two_layers(**flags):
    """Gives [[2x, 2y]] for [[x, y]], where x >= y >= 0."""
    graph, weight = tb.Graph(), np.array([[1.0, 1], [1, -1]])
    x = graph.add("FullyConnected", graph.add_input("data"), name="a", num_hidden=2, no_bias=True)
    graph.add("FullyConnected", graph.add("relu", x), name="b", num_hidden=2, no_bias=True)
    return tb.CachedOp(graph, {"a_weight": weight, "b_weight": weight}, device="cuda:0", **flags)


@pytest.mark.parametrize("flags", FLAGS)
def test_under_static_shape_later_calls_replay_one_graph(cupy, counts, flags):
    op = two_layers(**flags)
    for n in range(2, 6):
        assert op(data=np.float32([[n, 1]]))[0].get().tolist() == [[2 * n, 2]]
    static = flags == FLAGS[2]
    assert (counts["graphs"], counts["products"]) == ((3, 4) if static else (0, 8))
    assert op(data=np.float32([[3, 1], [2, 2]]))[0].get().tolist() == [[6, 2], [4, 4]]


def test_a_graph_has_scratch_memory_of_its_own(cupy, monkeypatch):
    native, scratch = cupy._native, []
    multiply = native.functions["cublasSgemm_v2"]

    def noting(handle, *arguments):
        scratch.append(native.objects[handle].scratch)
        multiply(handle, *arguments)

    monkeypatch.setitem(native.functions, "cublasSgemm_v2", noting)
    op = two_layers(static_shape=True)
    op(data=ROW), op(data=ROW), layer()(data=ROW)
    eager, _, recorded, _, eager_again = scratch
    assert eager == eager_again != recorded
    assert None not in scratch


def test_a_disturbed_recording_spoils_no_call_and_is_made_again(cupy, counts, monkeypatch):
    op, end = two_layers(static_shape=True), cupy._native.functions["cuStreamEndCapture"]

    def disturbed(*arguments):
        with pytest.raises(RuntimeError, match="StreamCaptureUnsupported"):
            cupy.cuda.runtime.deviceSynchronize()
        return end(*arguments)

    with monkeypatch.context() as patch:
        patch.setitem(cupy._native.functions, "cuStreamEndCapture", disturbed)
        assert [op(data=ROW[:, ::-1])[0].get().tolist() for _ in range(2)] == [[[4, 2]]] * 2
    assert not counts["graphs"]
    assert op(data=ROW[:, ::-1])[0].get().tolist() == [[4, 2]]
    assert counts["graphs"] == 1


def test_threads_that_come_and_go_share_a_cublas_handle_and_never_wait_for_the_whole_gpu(cupy, counts):
    op = layer()
    for _ in range(5):
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(lambda: op(data=ROW)[0].get().tolist()).result(WAIT) == [[3, -1]]
    assert (counts["handles"], counts["device waits"]) == (1, 0)


def test_a_call_is_not_limited_by_the_hosts_memory(cupy, monkeypatch):
    monkeypatch.setattr("tensorbaton._cached_op.plan.MAX_BYTES", 8)
    assert layer()(data=ROW)[0].get().tolist() == [[3, -1]]
    with pytest.raises(ValueError, match="the limit is 8"):
        layer(device="cpu")(data=ROW)


def test_resnet_50_takes_fewer_launches_than_it_has_operators(tmp_path):
    network = networks.write("resnet-50", tmp_path)
    op = tb.CachedOp(network.symbol_path, network.params_path, device="cuda:0")
    operators = [node for node in tb.Graph.load(network.symbol_path).nodes if node.op != "null"]
    assert len(op._program.plan([network.input(0)]).steps) < len(operators)


def test_element_wise_nodes_are_one_kernel_for_any_shape(cupy, counts):
    op = chain("square", "negative", "sigmoid", "relu")
    for x in (np.linspace(-2, 2, 300), np.ones((3, 4, 5))):
        counts.clear()
        np.testing.assert_allclose(op(data=x)[0].get(), 1 / (1 + np.exp(x * x)), rtol=1e-5)
        assert counts["launches"] == 2  # the second copies the output
    assert len(tb._cuda.gpu(op.device, "the test")._kernels) == 1


def test_a_chain_longer_than_one_kernel_holds_is_split(cupy):
    assert chain(*["negative"] * 101)(data=ROW)[0].get().tolist() == [[-1, -2]]


@pytest.mark.parametrize("flags", FLAGS)
def test_inputs_and_outputs_are_ordered_with_the_callers_stream(cupy, flags):
    op = layer(**flags)
    op(data=ROW * 0)
    with cupy.cuda.Stream(non_blocking=True):
        first, second = op(data=cupy.asarray(ROW)), op(data=cupy.asarray(ROW * 2, "float64").T.T)
    assert (first[0].get().tolist(), second[0].get().tolist()) == ([[3, -1]], [[6, -2]])


@pytest.mark.parametrize("submitted", [False, True])
def test_a_dropped_output_is_not_reused_while_its_stream_still_reads_it(cupy, submitted):
    with layer() as op:
        call = (lambda data: op.submit(data=data).result(WAIT)) if submitted else op
        stream = cupy.cuda.Stream(non_blocking=True)
        with stream:
            (output,) = call(data=ROW)
            doubled = output * 2
        address = output.data.ptr
        del output
        gc.collect()
        later = [call(data=ROW * 7)[0] for _ in range(3)]
    assert address not in [array.data.ptr for array in later]
    with stream:
        assert doubled.get().tolist() == [[6, -2]]


def test_submit_copies_a_device_input_before_it_returns(cupy, foreign):
    release, theirs = threading.Event(), foreign(ROW)
    with tb.Engine(1) as engine:
        engine.push(lambda: release.wait(WAIT))
        future = layer(engine=engine).submit(data=theirs)
        theirs.overwrite()
        release.set()
        assert future.result(WAIT)[0].get().tolist() == [[3, -1]]


@pytest.mark.parametrize("device", ["cpu", "cuda:0", "cuda:1"])
def test_any_op_takes_dlpack_and_cupy_arrays(cupy, foreign, device):
    op = layer(params={"fc_weight": foreign(np.eye(2) * 2)}, device=device)
    for data in (foreign(ROW), cupy.asarray(ROW)):
        assert tb._cuda.to_host(op(data=data)[0], "the test").tolist() == [[2, 4]]
    with pytest.raises(TypeError, match="int8"):
        op(data=cupy.zeros((1, 2), "int8"))


@pytest.mark.parametrize("flags", FLAGS)
def test_callers_inside_at_once_have_a_stream_and_a_workspace_each(cupy, monkeypatch, flags):
    multiply, all_inside, streams = cupy._native.functions["cublasSgemm_v2"], threading.Barrier(4), set()

    def held(*arguments):
        streams.add(cupy.cuda.get_current_stream().ptr)
        all_inside.wait(WAIT)
        multiply(*arguments)
        all_inside.wait(WAIT)

    monkeypatch.setitem(cupy._native.functions, "cublasSgemm_v2", held)
    op = layer(**flags)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: op(data=ROW * n)[0].get().tolist(), range(12)))
    assert results == [[[3 * n, -n]] for n in range(12)]
    assert len(streams - {0}) == 4


def test_parameters_leave_the_device_with_the_op(cupy):
    for _ in range(20):
        layer()(data=ROW)
        gc.collect(0)
    assert len(cupy._machine.blocks) <= 8


def test_parameters_are_ready_for_another_callers_stream(cupy, monkeypatch):
    op = layer()
    with monkeypatch.context() as patch, cupy.cuda.Stream(non_blocking=True):
        patch.setattr(op._backend, "run", lambda binding, arrays: [])  # a caller who has got no further
        op(data=ROW)
    assert op(data=ROW)[0].get().tolist() == [[3, -1]]


def test_device_arrays_can_be_saved(cupy, foreign, tmp_path):
    tb.save_params(tmp_path / "w.params", [cupy.asarray(ROW), foreign(ROW)])
    assert [array.tolist() for array in tb.load_params(tmp_path / "w.params").values()] == [[[1, 2]]] * 2
