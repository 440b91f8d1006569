import contextlib

import pytest

import tensorbaton as tb

WAIT = 60


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("index", [0, 1])
def test_an_operation_finishes_with_its_device_work_on_any_stream(cupy, index, fails):
    tb.StagingMap(["int8"], device=f"cuda:{index}").put(0, [1])
    with cupy.cuda.Device(index):
        array = cupy.empty(2, "float32")

    def fill():
        with cupy.cuda.Device(index), cupy.cuda.Stream(non_blocking=True):
            array.fill(3)
        if fails:
            raise KeyError

    with tb.Engine() as engine, cupy.cuda.Device(index):
        engine.push(fill, writes=[variable := engine.variable()])
        with pytest.raises(KeyError) if fails else contextlib.nullcontext():
            engine.wait(variable, WAIT)
        assert array.get().tolist() == [3, 3]


def test_a_chain_on_many_streams_keeps_its_order(cupy):
    total = cupy.zeros(1, "int64")
    cupy.cuda.get_current_stream().synchronize()

    def append(digit):
        with cupy.cuda.Stream(non_blocking=True):
            total[...] = total * 10 + digit

    with tb.Engine(4) as engine:
        variable = engine.variable()
        for digit in range(1, 10):
            engine.push(lambda digit=digit: append(digit), writes=[variable])
    assert total.get().tolist() == [123456789]


def test_a_failure_on_the_device_is_the_operations(cupy):
    with tb.Engine() as engine:
        engine.push(lambda: cupy.cuda.get_current_stream().launch_host_func({}.pop, "fault"))
        with pytest.raises(KeyError, match="fault"):
            engine.wait_all(WAIT)


@pytest.mark.parametrize("started", [False, True])
def test_an_operation_on_the_cpu_does_not_wait_for_the_gpu(cupy, counts, started):
    if started:
        cupy.zeros(1)
    with tb.Engine() as engine:
        engine.push(lambda: None)
    assert not counts["waits"]
    assert cupy._machine.started() == started
