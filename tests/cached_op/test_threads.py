"""A call's steps are cut into pieces for several threads, and neither the cuts nor the threads change a result."""

import random
import threading

import numpy as np
import pytest
import threadpoolctl

import tensorbaton as tb
from cached_op.small_graphs import normal, one_node
from tensorbaton import _helpers
from tensorbaton._cached_op import blas, tuning
from tensorbaton_conformance import networks

WAIT = 60


@pytest.mark.parametrize("pieces", [2, 3, 16])
@pytest.mark.parametrize("name", ["resnet-small", "branches", "batch-norms"])
def test_chains_may_run_in_any_order(name, pieces, tmp_path, monkeypatch):
    def shuffled(calls):
        orders.append(calls := rng.sample(list(calls), len(calls)))
        blas.in_order(calls)

    checkpoint, rng, orders = networks.write(name, tmp_path), random.Random(pieces), []
    image = checkpoint.input(0, (3, *checkpoint.input_shape[1:]))
    monkeypatch.setattr(tuning, "pieces", lambda microseconds: pieces)
    monkeypatch.setattr(blas, "side_by_side", shuffled)
    op = tb.CachedOp(checkpoint.symbol_path, checkpoint.params_path)
    first, *others = (op(data=image) for _ in range(5))
    assert orders
    assert networks.error(first, checkpoint.evaluate(data=image)) < networks.TOLERANCE
    assert all(networks.error(other, first) == 0 for other in others)


def test_the_threads_change_no_bit(tmp_path, monkeypatch):
    monkeypatch.setattr(blas, "cores", lambda: 8)
    checkpoint = networks.write("resnet-18", tmp_path)
    image = checkpoint.input(0, (2, 3, 97, 130))
    ops = (
        tb.CachedOp(checkpoint.symbol_path, checkpoint.params_path, threads=count) for count in (1, 3, None)
    )
    first, *others = (op(data=image) for op in ops)
    assert networks.error(first, checkpoint.evaluate(data=image)) < networks.TOLERANCE
    assert all(networks.error(other, first) == 0 for other in others)


@pytest.mark.parametrize(
    ("threads", "blas_limit", "callers", "used"),
    [(None, 4, 1, 4), (None, 1, 1, 1), (1, 4, 1, 1), (3, 1, 1, 3), (99, 4, 1, 8), (None, 4, 4, 2)],
)
def test_a_call_takes_its_share_of_the_cores(threads, blas_limit, callers, used, monkeypatch):
    asked = set()
    monkeypatch.setattr(blas, "cores", lambda: 8)
    monkeypatch.setattr(blas, "MAX_CALLERS", 8)
    monkeypatch.setattr(blas, "share_out", lambda calls, count, _: (asked.add(count), blas.in_order(calls)))
    op = tb.CachedOp(one_node("relu"), {}, threads=threads)
    with threadpoolctl.threadpool_limits(blas_limit, "blas"):
        call = lambda depth: blas.single_threaded(call, depth - 1) if depth else op(data=normal(10**6))  # noqa: E731
        call(callers - 1)
    assert asked == {used}


@pytest.mark.parametrize(("threads", "error"), [(0, ValueError), (-1, ValueError), (1.5, TypeError)])
def test_a_number_of_threads_is_checked(threads, error):
    with pytest.raises(error, match="threads must be"):
        tb.CachedOp(one_node("relu"), {}, threads=threads)


def test_overflow_on_a_helper_gives_no_warning():
    meeting, results = threading.Barrier(2), []

    def overflow():
        meeting.wait(WAIT)
        if threading.current_thread() is not caller:
            results.append(np.float32([1e38]) * np.float32(100))

    caller = threading.current_thread()
    _helpers.share_out([overflow, overflow], 2, blas._set_up_helper)
    assert results == [np.inf]


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_comes_out_only_when_no_piece_is_running(failing):
    meeting, failed, ended = threading.Barrier(2), threading.Event(), []

    def fail():
        meeting.wait(WAIT)
        failed.set()
        raise ZeroDivisionError

    def go_on():
        meeting.wait(WAIT)
        failed.wait(WAIT)
        ended.append(np.sort(normal(10**6)).size)

    with pytest.raises(ZeroDivisionError):
        _helpers.share_out([fail, go_on] if failing == 0 else [go_on, fail], 2)
    assert ended
