"""What only a real driver, or PyTorch on it, can show."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import tensorbaton as tb
from segments.segment_ranks import on_each, segments_of
from tensorbaton_conformance import networks


def printed_by(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_an_engine_beside_an_unused_cupy_leaves_forks_usable():
    program = """
import cupy, tensorbaton as tb
with tb.Engine() as engine:
    engine.push(lambda: None)
print(tb.launch(lambda group: cupy.full(1, group.rank).get().item(), 2, start_method="fork"))
"""
    assert printed_by(program) == "[0, 1]"


def test_cuda_that_pytorch_started_is_noticed():
    program = """
import torch
from tensorbaton._cuda.driver import cuda_has_started
before = cuda_has_started()
torch.zeros(1, device="cuda")
print(before, cuda_has_started())
"""
    assert printed_by(program) == "False True"


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_pytorch_parameters_are_averaged_in_place(dtype):
    import torch

    models = [torch.nn.Linear(3, 2).to("cuda", getattr(torch, dtype)) for _ in range(2)]
    for model, value in zip(models, (1, 5), strict=True):
        for parameter in model.parameters():
            torch.nn.init.constant_(parameter, value)
    with segments_of(2, 8, dtype=dtype, device="cuda") as segments:
        lists = [list(model.parameters()) for model in models]
        on_each(range(2), lambda rank: segments[rank].exchange(lists[rank], lists[rank], (30, 10)[rank]))
    assert all((parameter == 2).all() for each in lists for parameter in each)


def test_a_large_upload_leaves_little_memory_locked(cupy):
    values = np.arange(2**27 + 1, dtype=np.int64)
    tb.SharedStorage.from_array(values[:9], device="cuda").close()
    before = psutil.Process().memory_info().rss
    with tb.SharedStorage.from_array(values, device="cuda") as storage:
        assert psutil.Process().memory_info().rss - before < 2**27
        assert np.array_equal(storage.array.get(), values)


def test_a_storage_takes_memory_that_cupys_pool_is_only_keeping(cupy):
    free = cupy.cuda.runtime.memGetInfo()[0]
    cupy.empty(free * 6 // 10, "uint8")
    with tb.SharedStorage.create(free * 6 // 10, "uint8", device="cuda") as storage:
        assert storage.array[-1] == 0
        with pytest.raises(MemoryError, match="no room"):
            tb.SharedStorage.create(free, "uint8", device="cuda")


def test_graphs_give_the_same_bits_and_disturb_no_thread_that_waits_for_the_gpu(cupy, tmp_path):
    network, stop = networks.write("resnet-small", tmp_path), threading.Event()
    paths = network.symbol_path, network.params_path
    plain, static = (tb.CachedOp(*paths, static_shape=flag, device="cuda") for flag in (False, True))

    def wait_again_and_again():
        while not stop.is_set():
            cupy.cuda.runtime.deviceSynchronize()

    def call(number):
        image = np.repeat(network.input(number), 1 + number % 2, axis=0)  # a new shape is recorded anew
        wanted = plain(data=image)[0].get()
        return all(np.array_equal(static(data=image)[0].get(), wanted) for _ in range(3))

    with ThreadPoolExecutor(5) as pool:
        waiter = pool.submit(wait_again_and_again)
        try:
            assert all(pool.map(call, range(200)))
        finally:
            stop.set()
        waiter.result()
    assert any(binding.reused for _, binding in static._idle)
