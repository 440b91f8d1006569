"""Pushes and waits take no lock, so here they meet the workers in many orders."""

import contextlib
import threading
import time

import pytest

import tensorbaton as tb

pytestmark = pytest.mark.interleave(schedules=150)


def test_a_push_that_races_the_close_is_refused_or_finished_by_it():
    engine, ran, pushed = tb.Engine(2), [], []

    def push():
        with contextlib.suppress(tb.Closed):
            engine.push(lambda: engine.push(lambda: ran.append(1)))
            pushed.append(1)

    (pusher := threading.Thread(target=push)).start()
    engine.close()
    finished = list(ran)
    pusher.join()
    assert finished == pushed


def test_a_push_finds_a_worker_as_the_last_one_leaves():
    with tb.Engine(1) as engine:
        ran = threading.Event()
        engine.push(int)
        time.sleep(2)  # on the virtual clock, when an idle worker leaves
        engine.push(ran.set)
        assert ran.wait(1)


def test_a_push_gets_a_second_worker_while_the_first_is_busy():
    with tb.Engine(2) as engine:
        both = threading.Barrier(2, timeout=1)
        engine.push(int)
        engine.push(both.wait)
        engine.push(both.wait)


def test_waits_see_what_is_not_yet_in_the_graph():
    with tb.Engine(2) as engine:
        variable, ran = engine.variable(), []
        engine.push(lambda: ran.append(1), writes=[variable])
        engine.push(lambda: (ran.append(2), engine.push(lambda: 1 / 0)), writes=[variable])
        engine.wait(variable)
        assert ran == [1, 2]
        with pytest.raises(ZeroDivisionError):
            engine.wait_all()
