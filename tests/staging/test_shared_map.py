"""What the checks do not ask of a shared map: `putting`, its buffers, its log, and who counts as a holder."""

import asyncio
import contextlib
import ctypes
import errno
import gc
import itertools
import multiprocessing
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import tensorbaton as tb
from commands import until
from tensorbaton._staging.shared import follower, log, membership

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")

FORK = multiprocessing.get_context("fork")
LARGE = 100_000


def files_of(staging):
    return Path(staging._state._membership.anchor.path + ".files")


def buffers_of(staging):
    return {path.name for path in files_of(staging).iterdir() if path.name.isdecimal()}


@contextlib.contextmanager
def child(function, *arguments, context=FORK, status=0):
    process = context.Process(target=function, args=arguments, daemon=True)
    process.start()
    try:
        yield process
        process.join(60)
        assert process.exitcode == status
    finally:
        process.kill()
        process.join()


@pytest.fixture
def staging():
    return tb.StagingMap(["int64"], shared=True)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("length", [0, 3, LARGE])
def test_putting_fills_in_place(shared, length):
    staging = tb.StagingMap(["float32", "int64"], [[None, 2], []], ["points", "label"], shared=shared)
    with staging.putting(4, {"label": (), "points": (length, 2)}) as arrays:
        arrays["points"][...], arrays["label"][...] = 1.5, 7
        assert staging.size() == 0
    key, got = staging.get(timeout=0)
    assert (key, got["label"], got["points"].shape) == (4, 7, (length, 2))
    assert (got["points"] == 1.5).all()
    assert got["points"].flags.writeable
    if length == LARGE:
        assert np.shares_memory(got["points"], arrays["points"])
        assert arrays["points"].flags.writeable != shared


@pytest.mark.parametrize("shared", [False, True])
def test_a_putting_that_fails_leaves_no_entry(shared):
    staging = tb.StagingMap(["int64", "int64"], [[LARGE], [None]], capacity=1, shared=shared)
    with pytest.raises(ZeroDivisionError), staging.putting(0, [LARGE, 2]):
        raise ZeroDivisionError
    with pytest.raises(ValueError, match="was replaced"), staging.putting(0, [LARGE, 2]) as arrays:
        arrays[1] = np.arange(2)
    for shapes, message in (
        (None, "every length of component 1"),
        ([5, 2], "has shape"),
        ([LARGE], "1 shapes"),
    ):
        with pytest.raises(ValueError, match=message), staging.putting(0, shapes):
            pytest.fail("the block ran")
    assert (staging.size(), staging.incomplete_size(), staging.nbytes()) == (0, 0, 0)
    with staging.putting(0, indices=[0]), staging.putting(0, [2], indices=[1]):
        pass
    with pytest.raises(TimeoutError), staging.putting(1, [LARGE, 2], timeout=0):
        pass
    assert staging.size() == 1


@pytest.mark.parametrize("dtype", [">i4", "datetime64[s]", "S3", [("a", "u1"), ("b", "f8")]])
@pytest.mark.parametrize("rows", [2, 5000])
def test_any_dtype_and_order_of_elements_arrives(dtype, rows):
    staging, array = tb.StagingMap([dtype], shared=True), np.arange(rows * 3).astype(dtype).reshape(3, rows).T
    staging.put(0, [array])
    _, [got] = staging.get()
    assert (got.dtype, got.tolist()) == (array.dtype, array.tolist())


def test_what_cannot_be_shared_is_refused(staging):
    with pytest.raises(ValueError, match="putting"):
        tb.StagingMap(["int64"], copy=False, shared=True)
    with pytest.raises(ValueError, match="device='cpu'"):
        tb.StagingMap(["int64"], device="cuda:0", shared=True)
    with pytest.raises(TypeError, match="through multiprocessing"):
        pickle.dumps(staging)


def test_buffers_are_reused_and_then_given_back(staging, monkeypatch):
    monkeypatch.setattr(membership, "_SPARE_SECONDS", 3600)
    for key in range(50):
        staging.put(key, [np.zeros(LARGE - key, "int64")])
        staging.get()
    assert len(buffers_of(staging)) == 1
    for key in range(50):
        staging.put(key, [np.zeros(LARGE, "int64")])
    staging.clear()
    assert len(buffers_of(staging)) == 10
    monkeypatch.setattr(membership, "_SPARE_SECONDS", 0)
    assert staging.size() == 0
    assert not buffers_of(staging)


def test_the_files_go_with_the_last_map_or_view():
    staging = tb.StagingMap(["int64"], shared=True)
    files = files_of(staging)
    staging.put(0, [np.arange(LARGE)])
    (view,) = staging.get()[1]
    del staging
    assert view[-1] == LARGE - 1
    del view
    assert not list(files.parent.glob(f"{files.stem}*"))


def test_a_sweep_clears_up_after_a_killed_program():
    program = (
        "import os, numpy as np, tensorbaton as tb; m = tb.StagingMap(['int64'], shared=True);"
        "m.put(0, [np.arange(9999)]); print(m._state._membership.anchor.name, flush=True); os.kill(os.getpid(), 9)"
    )
    name = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60).stdout
    assert name.startswith("tensorbaton-map-")
    tb.sweep()
    assert not list(Path("/dev/shm").glob(f"{name.strip()}*"))


def test_a_view_that_is_sent_on_is_a_copy(staging):
    staging.put(0, [np.full(1000, 1)])
    ours, theirs = multiprocessing.Pipe()
    ours.send(staging.get()[1][0])
    staging.put(1, [np.full(1000, 2)])
    assert (theirs.recv() == 1).all()


def test_a_get_that_cannot_map_its_entry_leaves_it(staging):
    with child(staging.put, 3, [np.arange(LARGE)]):
        pass

    def get_without_descriptors():
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(membership, "has_ended", lambda tag: False)  # so that the take itself is reached
            resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
            with pytest.raises(OSError, match=os.strerror(errno.EMFILE)):
                staging.get()
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)

    with child(get_without_descriptors):
        pass
    np.testing.assert_array_equal(staging.get(3, timeout=0)[1][0], np.arange(LARGE))


@pytest.mark.parametrize("cut", range(1, 60, 3))
def test_part_of_a_record_is_passed_over(tmp_path, cut):
    writer = log.Log.first(str(tmp_path), b"")
    reader, path = log.Log.latest(str(tmp_path))[0], tmp_path / f"{writer.name}.log"
    writer.append(b"first")
    whole = path.stat().st_size
    writer.append(b"killed in the middle of this record, at any byte")
    os.truncate(path, whole + cut)
    assert reader.read() == [b"first"]
    assert writer.read(writer.append(b"third")) == [b"first"]
    assert reader.read() == [b"third"]


def test_the_log_stays_short_and_a_holder_may_sleep_through_it(staging, monkeypatch):
    monkeypatch.setattr(follower, "_SHORT_LOG", 2000)

    def churn():
        for key in range(1, 3000):
            staging.put(key, [key])
            if key % 1000:
                staging.get(key)

    staging.put(0, [np.arange(LARGE)])
    with child(churn):
        pass
    assert sum(path.stat().st_size for path in files_of(staging).glob("*-*")) < 60_000  # of 450,000 written
    assert [staging.get(timeout=0)[0] for _ in range(staging.size())] == [0, 1000, 2000]


def test_processes_that_shorten_the_log_at_once_lose_nothing(monkeypatch):
    monkeypatch.setattr(follower.Follower, "is_long", lambda self: self.log.offset > 500)
    staging = tb.StagingMap(["int64"], capacity=3, shared=True)

    def produce(first):
        for key in range(first, 900, 3):
            staging.put(key, [np.full(key * 7 % 1000, key)], timeout=60)

    with child(produce, 0), child(produce, 1), child(produce, 2):
        for key in range(900):
            assert staging.get(key, timeout=60)[1][0].tolist() == [key] * (key * 7 % 1000)


def test_a_stopped_process_holds_nobody_up(staging):
    def churn():
        while True:
            staging.put(-1, [np.arange(LARGE)])
            staging.get(-1)

    with child(churn, status=-signal.SIGKILL) as process:
        for key in range(50):
            os.kill(process.pid, signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED)
            staging.put(key, [np.arange(LARGE)], timeout=0)
            assert staging.get(key, timeout=0)[0] == key
            os.kill(process.pid, signal.SIGCONT)
            until(staging.size, "the process to go on")
        process.kill()


def test_a_stopped_waiter_loses_its_place():
    staging = tb.StagingMap(["int64"], capacity=1, shared=True)
    staging.put(0, [0])
    with child(staging.put, 1, [1]) as process:
        until(lambda: staging._state._membership.replica().waiting, "the put to wait")
        os.kill(process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        staging.get()
        staging.put(2, [2], timeout=60)
        os.kill(process.pid, signal.SIGCONT)
        assert [staging.get(timeout=60)[0] for _ in range(2)] == [2, 1]


def test_refused_calls_leave_the_room_that_draining_needs(staging, monkeypatch):
    def no_room(*_):
        ctypes.set_errno(errno.ENOSPC)
        return -1

    def put_until_refused():
        for key in itertools.count():
            staging.put(key, [np.zeros(100, "int64")])

    monkeypatch.setattr(log, "_fallocate", no_room)
    with pytest.raises(OSError, match="No space"):
        put_until_refused()
    (path,) = files_of(staging).glob("*.log")
    for _ in range(3000):
        for call in (lambda: staging.put(-1, [np.zeros(LARGE, "int64")]), lambda: staging.get(-1, timeout=0)):
            with pytest.raises(OSError):  # noqa: PT011 - a timeout is one too
                call()
    assert [staging.get()[0] for _ in range(staging.size())][:2] == [0, 1]
    assert path.stat().st_size <= 512 * path.stat().st_blocks <= 200 * 1024


def test_a_finalizer_may_close_a_map_that_is_collected_with_it(tmp_path):
    class Loader:
        def batches(self):
            with open(tmp_path / "own", "w"), self.staging:
                yield

    loader, (ours, theirs) = Loader(), multiprocessing.Pipe()
    loader.staging = tb.StagingMap(["int64"], shared=True)
    next(batches := loader.batches())
    ours.send(loader.staging)
    loader.cycle = batches
    del loader, batches
    gc.collect()
    with pytest.raises(RuntimeError, match="closed with GeneratorExit"):
        theirs.recv().get(timeout=0)


def test_a_producers_exit_does_not_end_its_consumer_quietly(staging):
    def leave():
        with staging:
            sys.exit()

    with child(leave), pytest.raises(RuntimeError, match="closed with SystemExit"):
        list(staging)


def test_a_map_that_is_received_again_is_the_same_holder(staging):
    ours, theirs = multiprocessing.Pipe()
    ours.send(staging)
    assert theirs.recv()._state._membership is staging._state._membership


def put_one(staging, key):
    staging.put(key, [key])


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_those_that_exit_are_no_loss(staging, method):
    context = multiprocessing.get_context(method)
    with child(put_one, staging, 0, context=context):
        pass
    with context.Pool(2) as pool:
        pool.starmap(put_one, [(staging, 1), (staging, 2)])
        pool.close()
        pool.join()
    subprocess.run(["true"], preexec_fn=os.getpid, check=True, timeout=60)
    assert sorted(staging.get(timeout=0)[0] for _ in range(3)) == [0, 1, 2]
    with pytest.raises(TimeoutError):
        staging.get(timeout=0)


def test_a_pool_that_never_used_the_map_is_no_loss(staging):
    with FORK.Pool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]
    with pytest.raises(TimeoutError):
        staging.get(timeout=0)


def test_a_kill_is_told_once_to_those_who_held_the_map(staging):
    def die():
        with staging.putting(0, [LARGE]):
            os.kill(os.getpid(), signal.SIGKILL)

    def come_later():
        with pytest.raises(TimeoutError):
            staging.get(timeout=0)

    with child(die, status=-signal.SIGKILL) as victim:
        pass
    with child(come_later):
        pass
    with pytest.raises(tb.PeerLost, match=f"process {victim.pid} was killed"):
        staging.get(timeout=0)
    come_later()
    assert not buffers_of(staging)


def test_an_error_that_does_not_pickle_is_quoted(staging):
    class Odd(Exception):
        pass

    def fail():
        with contextlib.suppress(Odd), staging:
            raise Odd("row 7 is unreadable")

    with child(fail), pytest.raises(RuntimeError, match="Odd: row 7 is unreadable") as caught:
        list(staging)
    assert "in fail" in caught.value.__notes__[0]


def test_threads_and_tasks_wait_side_by_side(staging, monkeypatch):
    monkeypatch.setattr(
        "tensorbaton._staging.shared.holder.LOOK_SECONDS", 3600
    )  # so that only bells wake them
    got, waiting = [], staging._state._membership.alarms

    def produce():
        staging.get(-1, timeout=60)
        for key in range(6):
            staging.put(key, [key])

    async def consume():
        calls = asyncio.gather(*(staging.async_get(key, timeout=60) for key in range(3)))
        await asyncio.to_thread(until, lambda: len(waiting) == 6, "all to wait")
        staging.put(-1, [0])
        got.extend(await asyncio.wait_for(calls, 30))

    threads = [
        threading.Thread(target=lambda k=key: got.append(staging.get(k)), daemon=True) for key in (3, 4, 5)
    ]
    with child(produce):
        for thread in threads:
            thread.start()
        asyncio.run(consume())
        until(lambda: len(got) == 6, "the threads to be woken")
    assert sorted(got) == [(key, [key]) for key in range(6)]
