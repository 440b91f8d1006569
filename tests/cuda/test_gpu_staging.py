import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorbaton as tb

WAIT = 60


def batch(value):
    return np.full((2, 3), value, np.float32)


def value_of(array):
    return np.unique(array if isinstance(array, np.ndarray) else array.get()).item()


@pytest.fixture
def staging(cupy):
    return tb.StagingMap(["float32"], shapes=[(2, 3)], device="cuda:0")


def test_a_put_is_a_pinned_upload_that_waits_for_nothing(cupy, counts, staging):
    computed = []
    cupy.cuda.get_current_stream().launch_host_func(computed.append, "step")
    staging.put(0, [batch(1)])
    assert (counts["uploads"], counts["pageable uploads"], counts["waits"]) == (1, 0, 0)
    with cupy.cuda.Stream(non_blocking=True):
        (array,) = staging.get()[1]
        assert (counts["waits"], counts["launches"]) == (0, 0)
        assert value_of(array) == 1
    assert not computed


def test_a_stream_that_was_set_with_use_stays_current(cupy):
    staging = tb.StagingMap(["float32"] * 2, device="cuda:0")
    stream = cupy.cuda.Stream(non_blocking=True).use()
    staging.put(0, [batch(1), cupy.asarray(batch(2))])
    assert list(map(value_of, staging.get()[1])) == [1, 2]
    assert cupy.cuda.get_current_stream() is stream


@pytest.mark.parametrize("shape", [(40_000_001,), (1, 3, 13_000_001), (2, 9, 1500, 1501)])
def test_a_large_upload_locks_a_bounded_amount_of_host_memory(cupy, shape):
    values = np.arange(np.prod(shape), dtype=np.int32).reshape(shape[::-1]).T
    staging = tb.StagingMap(["int32"], device="cuda:0")
    staging.put(0, [values])
    assert np.array_equal(staging.get()[1][0].get(), values)
    assert sum(block.size for block in cupy._machine.blocks.values() if block.device is None) <= 80 * 2**20


def test_puts_keep_their_values_while_their_uploads_are_queued(staging):
    reused = batch(0)
    for key in range(5):
        reused[...] = key
        staging.put(key, [reused])
    assert [value_of(staging.get(key)[1][0]) for key in range(5)] == [0, 1, 2, 3, 4]


def test_memory_is_not_reused_while_the_consumer_still_reads_it(cupy, staging):
    consumer = cupy.cuda.Stream(non_blocking=True)
    staging.put(0, [batch(1)])
    with consumer:
        doubled = staging.get()[1][0] * 2
    staging.put(1, [batch(5)])
    assert value_of(staging.get()[1][0]) == 5
    with consumer:
        assert value_of(doubled) == 2


def test_a_long_run_reuses_its_memory(cupy, staging):
    for key in range(50):
        staging.put(key, [batch(key)])
        assert value_of(staging.get()[1][0]) == key
    assert len(cupy._machine.blocks) <= 4


@pytest.mark.parametrize("copy", [True, False])
def test_a_device_array_passes_between_streams(cupy, counts, copy):
    staging = tb.StagingMap(["float32"], copy=copy, device="cuda:0")
    with cupy.cuda.Stream(non_blocking=True) as producer:
        array = cupy.asarray(batch(1)).T
        staging.put(0, [array])
        if copy:
            array.fill(9)
            producer.synchronize()
    (got,) = staging.get()[1]
    assert (got.data.ptr != array.data.ptr, got.shape, counts["downloads"]) == (copy, (3, 2), 0)
    assert value_of(got) == 1


@pytest.mark.parametrize("device", ["cpu", "cuda:0", "cuda:1"])
def test_any_map_takes_dlpack_and_cupy_arrays(cupy, foreign, device):
    class OnHost:
        __dlpack_device__ = batch(3).__dlpack_device__

        def __dlpack__(self, **options):
            return batch(3).__dlpack__(**options)

    staging, theirs = tb.StagingMap(["float32"] * 3, device=device), foreign(batch(1))
    staging.put(0, [OnHost(), cupy.asarray(batch(2)), theirs])
    theirs.overwrite()
    with tb.device_scope("cpu"):
        assert list(map(value_of, staging.get()[1])) == [3, 2, 1]


def test_each_thread_gets_arrays_on_the_device_of_its_own_scope(cupy):
    cupy.zeros(1)
    with tb.device_scope("cuda:1"):
        staging = tb.StagingMap(["float32"])
    scopes = [None, "cpu", "cuda:0", "cuda:1"]
    all_inside = threading.Barrier(len(scopes), timeout=WAIT)

    def get(key):
        with tb.device_scope(scopes[key]):
            all_inside.wait()
            (array,) = staging.get(key, timeout=WAIT)[1]
        if isinstance(array, np.ndarray):
            return "cpu", value_of(array)
        with array.device:
            return array.device.id, value_of(array)

    with ThreadPoolExecutor(len(scopes)) as pool:
        results = pool.map(get, range(4))
        for key in range(4):
            staging.put(key, [batch(key)])
        assert list(results) == [(1, 0), ("cpu", 1), (0, 2), (1, 3)]
    assert cupy.cuda.runtime.getDevice() == 0


def test_a_get_for_a_missing_gpu_takes_nothing(staging):
    staging.put(0, [batch(1)])
    with tb.device_scope("cuda:7"), pytest.raises(RuntimeError, match="cuda:7"):
        staging.get()
    assert value_of(staging.get()[1][0]) == 1


def test_writing_to_a_peek_changes_nothing(staging):
    staging.put(0, [batch(1)])
    (peeked,) = staging.peek(0)
    peeked += 1
    assert (value_of(peeked), value_of(staging.get()[1][0])) == (2, 1)


def test_parts_names_numbers_and_limits_work_as_on_the_cpu(cupy):
    staging = tb.StagingMap(["int64", "float32"], names=["label", "rows"], memory_limit=40, device="cuda")
    staging.put(0, {"label": 7})
    staging.put(0, {"rows": batch(1)[:0]})
    staging.put(1, {"rows": batch(2)[:, ::-1]})
    with pytest.raises(TimeoutError):
        staging.put(2, {"rows": batch(3)}, timeout=0)
    entry = asyncio.run(staging.async_get())[1]
    assert (entry["label"].get().tolist(), entry["rows"].shape, staging.nbytes()) == (7, (0, 3), 24)


def test_what_a_gpu_cannot_hold_is_refused(cupy, staging):
    for dtype in ("U3", ">f4", "datetime64[s]"):
        with pytest.raises(ValueError, match="a GPU holds numbers"):
            tb.StagingMap([dtype], device="cuda")
    for wrong, problem in (
        (np.ma.array(batch(1), mask=True), "mask"),
        (cupy.zeros((2, 3), "int8"), "dtype"),
        (cupy.zeros(6, "float32"), "shape"),
    ):
        with pytest.raises(ValueError, match=problem):
            staging.put(0, [wrong])
    assert staging.size() == 0
