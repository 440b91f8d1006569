"""The generated kernels, compiled for the host, against the CPU's results."""

import inspect

import numpy as np
import pytest

import gpu_cases
import tensorbaton as tb
from tensorbaton._cached_op.gpu.fusion import EXPRESSIONS, with_headers
from tensorbaton._mxnet.operators import TABLE

WEIGHTED = (
    "Convolution",
    "Deconvolution",
    "FullyConnected",
    "BatchNorm",
    "Pooling",
    "Pad",
    "LeakyReLU",
    "batch_dot",
)


def compare(graph, values, passed=("input0",)):
    """False if the CPU refuses the case. What is not `passed` on the call is a parameter."""
    params = {key: value for key, value in values.items() if key not in passed}
    inputs = {key: value for key, value in values.items() if key in passed}
    try:
        wanted = tb.CachedOp(graph, params)(**inputs)
    except ValueError:
        return False
    op = tb.CachedOp(graph, params, static_shape=True, device="cuda")
    for got, replayed, want in zip(op(**inputs), op(**inputs), wanted, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got.get(), want, rtol=1e-4, atol=1e-4)
        np.testing.assert_array_equal(replayed.get(), got.get())
    return True


def test_every_operator(cupy):
    for name in (row.names.split()[0] for row in TABLE if row.on_gpu):
        cases = list(gpu_cases.operator_cases(name, 12 if name in WEIGHTED else 4))
        assert sum(compare(*case) for case in cases) >= len(cases) / 2, name


@pytest.mark.parametrize("name", WEIGHTED[:4])
def test_weights_that_are_passed_on_each_call(cupy, name):
    assert sum(compare(*case, passed=case[1]) for case in gpu_cases.operator_cases(name, 6)) >= 3


@pytest.mark.parametrize(("side", "passed"), [(3, ["input0"]), (3, ["input0", "op_weight"]), (5, ["input0"])])
def test_depthwise_convolution_with_its_batch_norm(cupy, side, passed):
    assert compare(*gpu_cases.depthwise(side), passed)


def test_fusing_changes_no_result(cupy):
    assert all(compare(*gpu_cases.tangle(seed)) for seed in range(12))


def test_an_operator_without_a_gpu_form_is_refused_when_the_op_is_made():
    graph = tb.Graph()
    graph.add("_contrib_box_nms", graph.add("relu", graph.add_input("data"), name="boxes"), name="best")
    with pytest.raises(ValueError, match=r"box_nms at 'best': it runs only on the CPU.*with_outputs"):
        tb.CachedOp(graph, {}, device="cuda")
    assert tb.CachedOp(graph.with_outputs("boxes"), {}, device="cuda").inputs == ["data"]


def test_integer_indices_and_weights_that_are_cast(cupy):
    graph = tb.Graph()
    table = graph.add("amp_cast", graph.add_input("table"), dtype="bfloat16")
    graph.add("Embedding", graph.add_input("input0"), table, input_dim=3, output_dim=1)
    assert compare(graph, {"input0": np.array([[2, -1], [9, 1]]), "table": np.array([[0.3], [1.01], [7.7]])})


def test_each_expression_agrees_with_numpy_on_special_values(cupy):
    special = np.array([np.nan, -np.inf, -200, -1.3, 0, 0.5, 2, 7e4, np.inf], np.float32)
    gpu = tb._cuda.gpu(tb.Device("cuda"), "the test")
    functions = [function for function in EXPRESSIONS if function is not np.copyto]
    lines = (f"out[{i} * 729 + at] = {EXPRESSIONS[f].format(*'abc')};" for i, f in enumerate(functions))
    source = f"""extern "C" __global__ void table(const float* values, float* out) {{
        int at = blockIdx.x * 81 + threadIdx.x;
        float a = values[at / 81], b = values[at / 9 % 9], c = values[at % 9]; {" ".join(lines)} }}"""
    out = gpu.empty((len(functions), 9, 9, 9), np.float32)
    cupy.RawKernel(with_headers(source), "table")((9,), (81,), (cupy.asarray(special), out))
    operands = np.meshgrid(special, special, special, indexing="ij")
    for function, got in zip(functions, out.get(), strict=True):
        count = function.nin if isinstance(function, np.ufunc) else len(inspect.getfullargspec(function).args)
        with np.errstate(all="ignore"):
            function(*operands[:count], out=(want := np.empty_like(got)))
        np.testing.assert_allclose(got, want, rtol=1e-5, err_msg=function.__name__)
