import gc
import multiprocessing
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import threadpoolctl

import tensorbaton as tb
from cached_op.small_graphs import normal, one_node
from tensorbaton._cached_op import blas, tuning
from tensorbaton._cached_op.backend import Backend

WAIT = 60
IMAGE = normal(1, 32, 48, 48)


def convolution(filters=32, **options):
    graph = one_node("Convolution", kernel=(3, 3), num_filter=filters, no_bias=True)
    return tb.CachedOp(graph, {"op_weight": normal(filters, 32, 3, 3)}, **options)


def blas_threads():
    return {library.get() for library in blas._libraries()}


@pytest.fixture
def _two_blas_threads():
    """As if by default: set, but with no thread holding threadpoolctl's control."""
    limits = {library: library.get() for library in blas._libraries()}
    for library in limits:
        library.set(2)
    yield
    for library, limit in limits.items():
        library.set(limit)


@pytest.fixture
def stop_in_call(monkeypatch):
    """Holds a call of another thread just before it returns, for the length of a block."""
    read, holds = Backend.read, threading.local()

    def held_read(backend, view):
        if meeting := getattr(holds, "meeting", None):
            meeting.wait(WAIT)
            meeting.wait(WAIT)
        return read(backend, view)

    @contextmanager
    def stop_in_call(op):
        meeting = threading.Barrier(2)
        with ThreadPoolExecutor(1, initializer=setattr, initargs=(holds, "meeting", meeting)) as pool:
            call = pool.submit(op, data=IMAGE)
            meeting.wait(WAIT)
            try:
                yield lambda: (meeting.wait(WAIT), call.result(WAIT))
            finally:
                if not call.done():
                    meeting.wait(WAIT)

    monkeypatch.setattr(Backend, "read", held_read)
    return stop_in_call


@contextmanager
def traced():
    tracemalloc.start()
    try:
        yield lambda: (gc.collect(), tracemalloc.get_traced_memory()[0])[1]
    finally:
        tracemalloc.stop()


@pytest.mark.usefixtures("_two_blas_threads")
def test_blas_limit_lasts_until_the_last_caller_leaves(stop_in_call):
    op = convolution()
    with stop_in_call(op) as finish_first, stop_in_call(op) as finish_second:
        assert blas_threads() == {1}
        finish_first()
        assert blas_threads() == {1}
        finish_second()
        assert blas_threads() == {2}


@pytest.mark.usefixtures("_two_blas_threads")
@pytest.mark.parametrize("theirs", [1, 3])
def test_a_limit_that_is_taken_during_a_call_holds_after_it_and_gives_back_the_original(theirs):
    limits = blas.single_threaded(lambda: (threadpoolctl.threadpool_limits(theirs, "blas"), blas_threads()))
    assert (limits[1], blas_threads()) == ({1}, {theirs})
    limits[0].restore_original_limits()
    assert blas_threads() == {2}


@pytest.mark.usefixtures("_two_blas_threads")
def test_a_limit_that_is_given_back_during_a_call_is_gone_after_it():
    limits = threadpoolctl.threadpool_limits(1, "blas")
    assert blas.single_threaded(lambda: (limits.restore_original_limits(), blas_threads()))[1] == {1}
    assert blas_threads() == {2}


@pytest.mark.usefixtures("_two_blas_threads")
def test_blas_limit_is_restored_after_a_failure():
    with pytest.raises(ValueError, match="channels"):
        convolution()(data=IMAGE[:, :3])
    assert blas_threads() == {2}


def test_callers_past_the_limit_take_turns(stop_in_call, monkeypatch):
    monkeypatch.setattr(blas, "MAX_CALLERS", 1)
    with convolution() as op, stop_in_call(op) as finish:
        waiting = op.submit(data=IMAGE)
        with pytest.raises(TimeoutError):
            waiting.result(0.1)
        _, (want,) = finish()
        np.testing.assert_array_equal(waiting.result(WAIT)[0], want)


@pytest.mark.usefixtures("_two_blas_threads")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_child_forked_during_a_call_can_plan_and_submit(stop_in_call):
    def child():
        op.submit(data=IMAGE[:, :, 1:]).result(WAIT)
        assert blas_threads() == {2}

    with convolution() as op:
        op.submit(data=IMAGE).result(WAIT)
        with stop_in_call(op), op._program._lock:
            process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
            process.start()
        process.join(2 * WAIT)
    assert process.exitcode == 0


def test_only_static_alloc_keeps_a_large_workspace_and_close_frees_it():
    image = normal(1, tuning.SMALL_WORKSPACE_BYTES // 2)
    for flags, kept in (({}, 0), ({"static_alloc": True}, 1), ({"static_shape": True}, 1)):
        with traced() as memory, tb.CachedOp(one_node("relu"), {}, **flags) as op:
            for _ in range(3):
                op(data=image)
            assert round(memory() / image.nbytes) == kept
            op.close()
            assert round(memory() / image.nbytes) == 0


def test_plans_are_reused_and_bounded():
    program = tb.CachedOp(one_node("relu"), {})._program
    assert program.plan([normal(3)]) is program.plan([normal(3, seed="other")])
    for length in range(1, 3 * tuning.PLANS_KEPT):
        program.plan([normal(length)])
    assert len(program._plans) == tuning.PLANS_KEPT


def test_clones_and_new_shapes_share_the_transformed_weights():
    op = convolution(filters=512)
    op(data=IMAGE[:, :, :30, :30])
    with traced() as memory:
        clones = [op.clone() for _ in range(3)]
        for number, clone in enumerate(clones):
            clone(data=IMAGE[:, :, : 31 + number, :30])
        clones[0].close()  # frees the workspace that they share
        assert memory() < normal(512, 32, 3, 3).nbytes / 2


def test_close_finishes_queued_calls_and_leaves_clones_open():
    before = set(threading.enumerate())
    with convolution() as op:
        clone, futures = op.clone(), [op.submit(data=IMAGE) for _ in range(6)]
    assert all(future.done() for future in futures)
    assert set(threading.enumerate()) <= before
    for use in (lambda: op(data=IMAGE), lambda: op.submit(data=IMAGE), op.clone):
        with pytest.raises(tb.Closed, match="cached op"):
            use()
    np.testing.assert_array_equal(clone(data=IMAGE)[0], futures[0].result()[0])


def test_submit_queues_on_the_given_engine_and_can_be_cancelled():
    with tb.Engine(workers=1) as engine:
        release = threading.Event()
        engine.push(lambda: release.wait(WAIT))
        op = convolution(engine=engine)
        cancelled, kept = op.submit(data=IMAGE), op.clone().submit(data=IMAGE)
        assert cancelled.cancel()
        assert not kept.done()
        release.set()
        engine.wait_all(WAIT)
        np.testing.assert_array_equal(kept.result(0)[0], op(data=IMAGE)[0])


def test_name_and_device_come_from_the_scopes():
    graph = one_node("relu")
    with tb.name_scope("serving"), tb.device_scope("cuda:99"):
        op = tb.CachedOp(graph, {}, name="faces")
        assert tb.CachedOp(graph, {}, device="cpu").device == tb.Device("cpu")
    with op:
        assert (op.name, op.clone().device) == ("serving/faces", tb.Device("cuda", 99))
        with pytest.raises(RuntimeError, match=r"serving/faces.*cuda:99"):
            op.submit(data=IMAGE).result(WAIT)
