"""The stand-in is only of use while it punishes what a GPU would."""

import numpy as np
import pytest

ONES = np.ones(4, np.float32)


def test_host_and_device_arrays_do_not_mix(cupy):
    array = cupy.asarray(ONES)
    for mistake in (np.asarray, ONES.__add__, array.__add__):
        with pytest.raises(TypeError):
            mistake(ONES if mistake == array.__add__ else array)
    with cupy.cuda.Device(1), pytest.raises(ValueError, match="device"):
        array + 1


def test_another_stream_sees_work_only_after_an_event(cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        array = cupy.asarray(ONES)
    assert np.isnan(array.get()).all()
    cupy.cuda.get_current_stream().wait_event(stream.record())
    assert array.get().tolist() == ONES.tolist()


def test_the_default_stream_waits_for_blocking_streams(cupy):
    with cupy.cuda.Stream():
        array = cupy.asarray(ONES)
    assert array.get().tolist() == ONES.tolist()


def test_a_freed_block_goes_to_the_next_array_of_its_stream(cupy):
    address = cupy.asarray(ONES).data.ptr
    with cupy.cuda.Stream(non_blocking=True):
        assert cupy.empty(4).data.ptr != address
    assert cupy.empty(4).data.ptr == address


def test_pinned_memory_is_read_late(cupy):
    pinned, array = np.frombuffer(cupy.cuda.alloc_pinned_memory(16), np.float32, 4), cupy.empty(4, np.float32)
    pinned[:] = 1
    array.set(pinned)
    pinned[:] = 2
    assert array.get().tolist() == [2] * 4


def test_a_process_cannot_open_its_own_handle(cupy):
    runtime = cupy.cuda.runtime
    address = runtime.malloc(2**21)
    handle = runtime.ipcGetMemHandle(address)
    with pytest.raises(runtime.CUDARuntimeError):
        runtime.ipcOpenMemHandle(handle)
    runtime.free(address)
