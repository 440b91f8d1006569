import multiprocessing
import operator
import os
import signal
import subprocess
import sys
import threading
import traceback

import numpy as np
import psutil
import pytest

import tensorbaton as tb
from tensorbaton._segments import launching


@pytest.fixture(autouse=True)
def no_process_is_left():
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


def test_closures_and_large_results():
    scale = 3
    results = tb.launch(lambda group, size: np.full(size, scale * group.rank), 3, 1_000_000)
    assert [(len(result), result[-1]) for result in results] == [(1_000_000, 3 * rank) for rank in range(3)]


def test_storage_travels_in_and_out_by_reference():
    def rank(group, given):
        given.array[group.rank] = 1 + group.rank
        return tb.SharedStorage.from_array(given.array[group.rank :][:1])

    with tb.SharedStorage.create(2) as given:
        for number, made in enumerate(tb.launch(rank, 2, given)):
            with made:
                assert made.array[0] == given.array[number] == 1 + number


def test_the_cause_is_raised_and_not_the_losses_it_led_to():
    def failing_function(group):
        with group.add_segment(0, 1) as segment:
            if group.rank == 2:
                raise KeyError("the cause")
            segment.reduce()

    with pytest.raises(KeyError, match="the cause") as caught:
        tb.launch(failing_function, 3)
    text = "".join(traceback.format_exception(caught.value))
    assert "raised on rank 2" in text
    assert "in failing_function" in text


class Unrebuildable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


@pytest.mark.parametrize(
    "error", [Unrebuildable("odd", 1), ValueError("odd", threading.Lock()), SystemExit("odd")]
)
def test_an_exception_that_cannot_be_raised_here_is_still_reported(error):
    def rank(group):
        raise error

    with pytest.raises(RuntimeError, match=rf"rank 0 raised {type(error).__name__}\('odd"):
        tb.launch(rank, 1)


def test_a_result_that_cannot_be_sent_is_an_error():
    with pytest.raises(TypeError, match="pickle"):
        tb.launch(lambda group: threading.Lock(), 1)


def test_a_silent_exit_is_a_loss():
    with pytest.raises(tb.PeerLost, match=r"rank 0 .* exited with 0"):
        tb.launch(lambda group: os._exit(0), 1)


def test_a_rank_that_ignores_the_timeout_and_the_interrupt_is_killed(monkeypatch):
    def rank(group):
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Event().wait()

    monkeypatch.setattr(launching, "_GRACE_SECONDS", 0.1)
    with pytest.raises(TimeoutError, match="rank 0 to finish"):
        tb.launch(rank, 1, timeout=0.2)


@pytest.mark.parametrize(
    ("arguments", "options"), [((None, 2), {}), ((id, 0), {}), ((id, 1), {"start_method": "x"})]
)
def test_bad_arguments_are_refused(arguments, options):
    with pytest.raises((TypeError, ValueError)):
        tb.launch(*arguments, **options)


def test_ranks_can_be_spawned():
    call = "tb.launch(operator.attrgetter('rank'), 2, start_method='spawn')"
    program = f"import operator, tensorbaton as tb; assert {call} == [0, 1]"
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


def test_a_worker_of_a_pool_can_launch():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(tb.launch, (operator.attrgetter("rank"), 2)) == [0, 1]


WAITING_RANKS = """
import os, signal, tensorbaton as tb

def rank(group):
    segment = group.add_segment(0, 1000)
    group.barrier()
    os.write(1, b"+")
    segment.reduce()

signal.signal(signal.SIGINT, signal.default_int_handler)
tb.launch(rank, 2)
"""


@pytest.mark.parametrize(
    ("kill", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGINT), (os.kill, signal.SIGKILL)]
)
def test_the_ranks_end_with_their_parent(kill, number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WAITING_RANKS], start_new_session=True, **pipes) as parent:
        assert parent.stdout.read(2) == b"++"
        kill(parent.pid, number)
        _, errors = parent.communicate(timeout=60)  # the ranks hold these pipes open as long as they live
    assert parent.returncode == -number
    assert errors.count(b"Traceback") == (number == signal.SIGINT)
