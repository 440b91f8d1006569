import contextlib

import pytest
from nvrtc import compile_for_sm_90

import gpu_cases
import tensorbaton as tb
from tensorbaton._cached_op.gpu.fusion import EXPRESSIONS, Fused, with_headers
from tensorbaton._mxnet.operators import TABLE
from tensorbaton_conformance import networks


def sources(op, *data):
    """Planning needs no device."""
    return {step[0].source for step in op._program.plan(data).steps if isinstance(step[0], Fused)}


def assert_all_compile(found):
    assert found
    for source in found:
        assert b".text.fused" in compile_for_sm_90(source)


def test_a_mistake_is_noticed():
    with pytest.raises(AssertionError, match="undefined"):
        compile_for_sm_90('extern "C" __global__ void fused(float* x) { *x = nonsense(); }')


def test_every_expression():
    kernel = 'extern "C" __global__ void fused(float* x) {{ x[2] = {}; }}'
    expressions = [text.format("x[0]", "x[1]", "x[2]") for text in EXPRESSIONS.values()]
    assert_all_compile([with_headers(kernel.format(expression)) for expression in expressions])


def test_the_kernels_of_every_operator():
    cases = [case for row in TABLE for case in gpu_cases.operator_cases(row.names.split()[0], 12)]
    found = set()
    for graph, values in [*cases, *map(gpu_cases.tangle, range(12)), *map(gpu_cases.depthwise, (3, 5))]:
        data = [values.pop("input0")] if values else []
        with contextlib.suppress(ValueError):  # some random cases make no sense
            found |= sources(tb.CachedOp(graph, values, device="cuda"), *data)
    assert len(found) > 100
    assert_all_compile(found)


def test_the_kernels_of_resnet_50(tmp_path):
    network = networks.write("resnet-50", tmp_path)
    op = tb.CachedOp(network.symbol_path, network.params_path, device="cuda")
    assert_all_compile(sources(op, network.input(0)))
