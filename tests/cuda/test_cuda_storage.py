"""Storage on the stand-in. What any implementation must do on a GPU is in the suite; see test_cuda_suite.py."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import tensorbaton as tb


def allocated(cupy):
    return len(cupy.cuda.runtime._allocated)


@pytest.fixture
def worker(cupy):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        yield lambda *call: executor.submit(*call).result(120)


held = []


def hold(name):
    held.append(tb.SharedStorage.attach(name, "float32"))


def make():
    held.append(tb.SharedStorage.from_array(np.float32([1, 2]), device="cuda"))
    return held[-1]


def read():
    return held[-1].array.get().tolist()


def drop():
    held.pop().close()


def test_only_an_explicit_device_puts_it_on_a_gpu(cupy, foreign):
    with tb.device_scope("cuda:1"), tb.SharedStorage.from_array(foreign([1.0, 2.0])) as storage:
        assert (str(storage.device), storage.array.tolist()) == ("cpu", [1, 2])
    with tb.SharedStorage.from_array(foreign([1.0, 2.0]), device="cuda:1") as storage:
        assert (str(storage.device), storage.array.device.id) == ("cuda:1", 1)
        with cupy.cuda.Device(1):
            storage.array *= 3
            assert cupy.from_dlpack(storage).get().tolist() == [3, 6]
            assert storage.view(2, offset=1, strides=-1).get().tolist() == [6, 3]
        with pytest.raises(ValueError, match="outside a storage of 2"):
            storage.view(3)
    with pytest.raises(tb.Closed):
        storage.view(1)
    assert allocated(cupy) == 0


def test_the_name_appears_after_the_zeros(worker):
    with tb.SharedStorage.create(2, device="cuda") as storage:
        worker(hold, storage.name)
        assert worker(read) == [0, 0]
        worker(drop)


def test_sending_and_closing_finish_the_queued_writes(cupy):
    ours, theirs = multiprocessing.Pipe()
    with ours, theirs, tb.SharedStorage.create(1, device="cuda") as storage:
        array = storage.array
        for value, finish in enumerate([lambda: ours.send(storage), storage.close], 1):
            with cupy.cuda.Stream(non_blocking=True):
                array.fill(value)
            finish()
            assert array.get() == value
        theirs.recv().close()


@pytest.mark.parametrize("name_is_removed", [False, True])
def test_the_maker_keeps_the_memory_while_another_process_holds_it(cupy, worker, name_is_removed):
    with tb.SharedStorage.from_array(np.float32([1, 2]), device="cuda") as storage:
        worker(hold, storage.name)
        if name_is_removed:
            os.unlink(storage.path)
    tb.sweep()
    assert worker(read) == [1, 2]
    worker(drop)
    assert not os.path.exists(storage.path)
    tb.sweep()
    assert allocated(cupy) == 0


def test_an_ended_maker_is_a_clear_error_but_never_while_unpickling(cupy):
    ours, theirs = multiprocessing.Pipe()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        storage = executor.submit(make).result(120)
        assert storage.array.get().tolist() == [1, 2]
    with ours, theirs, storage:
        ours.send(storage)
        with theirs.recv() as received:
            for use in (lambda: received.array, lambda: storage.view(1), lambda: hold(storage.name)):
                with pytest.raises(
                    tb.PeerLost, match=f"'{storage.name}' on cuda:0 is gone.*process has ended"
                ):
                    use()


def test_what_cannot_be_done_is_refused(cupy):
    with pytest.raises(TypeError, match="booleans or numbers"):
        tb.SharedStorage.create(1, "U3", device="cuda")
    with tb.SharedStorage.create(1, device="cuda") as gpu, tb.SharedStorage.create(1) as cpu:
        with pytest.raises(ValueError, match="is on a GPU, not cpu"):
            tb.SharedStorage.attach(gpu.name, "float32", device="cpu")
        with pytest.raises(ValueError, match="is on the CPU, not cuda:0"):
            tb.SharedStorage.attach(cpu.name, "float32", device="cuda")
        with pytest.raises(ValueError, match="holds no elements"):
            tb.SharedStorage.map_file(gpu.path, "float32")
        with pytest.raises(FileExistsError):
            tb.SharedStorage.create(1, name=cpu.name, device="cuda")
    assert allocated(cupy) == 0


def test_a_full_gpu_is_a_memory_error_once_the_pool_has_given_back_what_it_can(cupy):
    cupy._machine.capacity = 3 * 2**20
    cupy.empty(2**21, "uint8")
    with (
        tb.SharedStorage.create(10, device="cuda"),
        pytest.raises(MemoryError, match="cuda:0 has no room for 40 more bytes"),
    ):
        tb.SharedStorage.create(10, device="cuda")


def test_making_a_storage_waits_for_the_current_stream_alone(cupy, counts):
    with tb.SharedStorage.create(1, device="cuda"), tb.SharedStorage.from_array([1.0], device="cuda"):
        assert not counts["device waits"]


def negate(array):
    array *= -1
    array.device.synchronize()


def test_a_view_travels_by_reference(cupy, worker):
    with tb.SharedStorage.from_array(np.float32([1, 2, 3]), device="cuda") as storage:
        worker(negate, storage.array[:0:-1])
        assert storage.array.get().tolist() == [1, -2, -3]
