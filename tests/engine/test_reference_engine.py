"""What the reference engine promises beyond the contract."""

import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorbaton as tb
from tensorbaton._engine.operations import Operation

PATIENCE = 60


def fail(message):
    def operation():
        raise KeyError(message)

    return operation


@pytest.fixture
def engine():
    with tb.Engine(workers=2) as engine:
        yield engine


@pytest.mark.parametrize(("workers", "error"), [(0, ValueError), (1.5, TypeError), (True, TypeError)])
def test_bad_worker_counts_are_refused(workers, error):
    with pytest.raises(error, match="worker"):
        tb.Engine(workers)


def test_a_refused_push_changes_nothing(engine):
    async def coroutine():
        pass

    v, ran = engine.variable(), []
    with pytest.raises(TypeError, match="plain function"):
        engine.push(coroutine, writes=[v])
    with pytest.raises(TypeError, match="list of variables"):
        engine.push(lambda: ran.append(1), writes=v)
    with pytest.raises(TypeError, match=r"engine\.variable"):
        engine.push(lambda: ran.append(2), reads=[np.zeros(2)], writes=[v])
    with pytest.raises(ValueError, match="another engine"):
        engine.push(lambda: ran.append(3), writes=[v, tb.Engine().variable()])
    with pytest.raises(ValueError, match="timeout"):
        engine.wait(v, timeout=-1)
    engine.push(lambda: ran.append(4), writes=iter([v]))
    engine.wait_all()
    assert ran == [4]


def test_reads_overlap_and_unrelated_work_passes_a_blocked_queue(engine):
    v, both = engine.variable(), threading.Barrier(2, timeout=PATIENCE)
    engine.push(both.wait, reads=[v])
    engine.push(both.wait, reads=[v])
    engine.push(both.wait, writes=[v])
    for _ in range(10):
        engine.push(int, writes=[v])
    engine.push(both.wait)
    engine.wait_all()
    assert not both.broken


def test_no_more_threads_than_workers(engine):
    release, threads = threading.Event(), set()
    for _ in range(20):
        engine.push(lambda: (threads.add(threading.current_thread()), release.wait(PATIENCE)))
    release.set()
    engine.wait_all()
    assert len(threads) <= engine.workers


def test_wait_does_not_wait_for_readers(engine):
    v, release = engine.variable(), threading.Event()
    engine.push(lambda: release.wait(PATIENCE), reads=[v])
    engine.wait(v, timeout=0)
    with pytest.raises(TimeoutError):
        engine.wait_all(timeout=0)
    release.set()


def test_wait_all_is_not_prolonged_by_a_thread_that_keeps_the_engine_busy(engine):
    stop, busy = threading.Event(), threading.Event()

    def keep_busy():
        gate = threading.Event()
        while not stop.is_set():
            previous, gate, started = gate, threading.Event(), threading.Event()
            engine.push(lambda gate=gate, started=started: (started.set(), gate.wait(PATIENCE)))
            previous.set()
            started.wait(PATIENCE)
            busy.set()
        gate.set()

    with ThreadPoolExecutor(1) as pool:
        pusher = pool.submit(keep_busy)
        assert busy.wait(PATIENCE)
        try:
            engine.wait_all(timeout=PATIENCE)
        finally:
            stop.set()
        pusher.result()


@pytest.mark.parametrize("ending", ["wait_all", "close"])
def test_what_operations_push_is_drained_too(engine, ending):
    v, done = engine.variable(), []

    def step():
        done.append(None)
        if len(done) < 2000:
            engine.push(step, writes=[v])

    engine.push(step, writes=[v])
    getattr(engine, ending)()
    assert len(done) == 2000


@pytest.mark.parametrize("method", ["wait", "wait_all", "close"])
def test_waiting_from_inside_an_operation_is_an_error(engine, method):
    v = engine.variable()
    engine.push(lambda: getattr(engine, method)(*([v] if method == "wait" else [])), writes=[v])
    with pytest.raises(RuntimeError, match=f"{method} was called from inside an operation"):
        engine.wait(v)


def test_a_failed_variable_stays_failed_and_later_skips_are_reported(engine):
    v, ran = engine.variable(), []
    engine.push(fail("first"), writes=[v])
    for _ in range(2):
        with pytest.raises(KeyError, match="first"):
            engine.wait(v)
    engine.wait_all()
    engine.push(lambda: ran.append(1), writes=[v])
    with pytest.raises(KeyError, match="first"):
        engine.wait_all()
    assert not ran


def test_a_failed_reader_does_not_spoil_its_variable(engine):
    v, ran = engine.variable(), []
    engine.push(fail("reader"), reads=[v])
    engine.push(lambda: ran.append(1), writes=[v])
    engine.wait(v)
    assert ran
    with pytest.raises(KeyError, match="reader"):
        engine.wait_all()


def test_each_wait_all_raises_the_next_failure_and_close_shows_the_rest():
    engine = tb.Engine(workers=1)
    for message in "abcd":
        engine.push(fail(message))
    with pytest.raises(KeyError, match="a"):
        engine.wait_all()
    with pytest.raises(KeyError) as raised:
        engine.close()
    assert raised.value.args == ("b",)
    assert [note.split()[-1] for note in raised.value.__notes__] == ["'c'", "'d'"]
    engine.close()
    with pytest.raises(tb.Closed):
        engine.push(int)


def test_the_blocks_own_exception_wins_and_carries_the_failures():
    def block():
        with tb.Engine() as engine:
            engine.push(fail("inside"))
            raise OSError("block")

    with pytest.raises(OSError, match="block") as raised:
        block()
    assert "inside" in raised.value.__notes__[0]


def test_system_exit_in_an_operation_is_a_failure_like_any_other(engine):
    engine.push(sys.exit)
    with pytest.raises(SystemExit):
        engine.wait_all()


def test_a_timed_out_close_can_be_repeated(engine):
    release = threading.Event()
    engine.push(lambda: (release.wait(PATIENCE), fail("late")()))
    with pytest.raises(TimeoutError):
        engine.close(timeout=0.01)
    release.set()
    with pytest.raises(KeyError, match="late"):
        engine.close()


def live_operations():
    gc.collect()
    return sum(type(each) is Operation for each in gc.get_objects())


def test_finished_operations_hold_no_memory(engine):
    v, array = engine.variable(), np.zeros(3)
    alive = weakref.ref(array)
    engine.push(array.sum, writes=[v])
    del array
    engine.wait(v)
    assert alive() is None
    before = live_operations()
    for index in range(3000):
        engine.push(int, **{"writes" if index < 1500 else "reads": [v]})
    engine.wait_all()
    assert live_operations() < before + 5


def test_a_dropped_engine_finishes_its_work_and_leaves_no_thread():
    engine, release, workers = tb.Engine(), threading.Event(), []
    v, second = engine.variable(), threading.Event()
    engine.push(lambda: release.wait(PATIENCE), writes=[v])
    engine.push(lambda: (workers.append(threading.current_thread()), second.set()), writes=[v])
    del engine
    release.set()
    assert second.wait(PATIENCE)
    workers[0].join(PATIENCE)
    assert not workers[0].is_alive()


def test_idle_workers_leave_and_come_back(engine, monkeypatch):
    monkeypatch.setattr("tensorbaton._engine.scheduler._IDLE_SECONDS", 0.0001)
    workers = []
    for _ in range(20):
        engine.push(lambda: workers.append(threading.current_thread()))
        engine.wait_all(timeout=PATIENCE)
        workers[-1].join(PATIENCE)
    assert len(set(workers)) == 20
