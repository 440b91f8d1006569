"""PyTorch works on the reference's shared memory in place."""

import gc
import multiprocessing
import os

import pytest
import torch

import tensorbaton as tb

WAYS = {
    "from_numpy": lambda storage: torch.from_numpy(storage.array),
    "dlpack of the array": lambda storage: torch.from_dlpack(storage.array),
    "dlpack of the storage": torch.from_dlpack,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float32", "complex64"])
def test_a_tensor_is_the_same_memory_and_holds_the_name(way, dtype):
    with tb.SharedStorage.create((2, 3), dtype) as storage:
        tensor = WAYS[way](storage)
        assert tensor.data_ptr() == storage.array.ctypes.data
    with tb.SharedStorage.attach(storage.name, dtype) as other:
        tensor[1, 2] = 5
        other.array[0] = 3
        assert other.array.tolist() == tensor.flatten().tolist() == [3, 0, 0, 0, 0, 5]
    del tensor
    gc.collect()
    assert not os.path.exists(storage.path)


def fill_column(storage):
    torch.from_numpy(storage.view((2,), offset=1, strides=(3,))).fill_(7)


def test_a_spawned_workers_tensor_writes_to_the_parents():
    with tb.SharedStorage.create((2, 3)) as storage, multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(fill_column, (storage,))
        assert torch.from_dlpack(storage).tolist() == [[0, 7, 0], [0, 7, 0]]
