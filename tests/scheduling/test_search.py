"""The search, on the racy programs and on each of its own promises."""

import argparse
import asyncio
import collections
import dataclasses
import dis
import itertools
import queue
import random
import threading
import time
import types
from types import SimpleNamespace as State

import numpy as np
import pytest
from racy import PROGRAMS
from racy.common import together

from tensorbaton_conformance.scheduling import (
    Conditions,
    Deadlock,
    Livelock,
    Replay,
    Schedule,
    Session,
    explore,
    replay,
    settle,
)
from tensorbaton_conformance.scheduling.places import stack_depths

# `tox -e races` has these too.
SLOW = {"spin_on_a_flag_that_is_reset", "reorder_20", "two_stage_15", "philosophers", "three_switches_deep"}


def search(function, schedules=None, seed=0, **options):
    with Session(**options) as session:
        return explore(session, function, schedules, seed)


def error_of(result):
    return result.witness and result.witness.failure.error


@pytest.mark.parametrize("name", sorted(PROGRAMS.keys() - SLOW))
def test_the_race_is_found_and_replays_and_the_twin_passes(name):
    program = PROGRAMS[name]
    found = search(lambda: program(False))
    assert found.witness is not None
    assert found.witness.preemptions <= 2
    with Session() as session:
        again = replay(session, lambda: program(False), Schedule.from_token(found.witness.schedule.token))
        assert (again.schedules, again.diverged) == (1, "")
        assert again.witness.failure.signature == found.witness.failure.signature
        assert error_of(explore(session, lambda: program(True), 15)) is None


def test_a_seed_chooses_the_schedules():
    def tokens(seed):
        result = search(lambda: PROGRAMS["aba_stack"](False), seed=seed)
        return result.schedules, result.witness.schedule.token

    assert tokens(1) == tokens(1) != tokens(2)


def test_a_livelock():
    def wait_for_nobody():
        flag = threading.Event()
        while not flag.is_set():
            time.sleep(1)

    with Session() as session:
        run = session.run(lambda: together(wait_for_nobody), conditions=Conditions(livelock_after=20_000))
    assert type(run.failure.error) is Livelock
    assert "(wait_for_nobody) keeps running" in str(run.failure.error)


def test_a_timer_that_sets_itself_again_hides_no_stuck_test():
    def beat():
        timer = threading.Timer(1, beat)
        timer.daemon = True
        timer.start()

    conditions = Conditions(livelock_after=5000, counting_is_progress=False)
    with Session() as session:
        run = session.run(lambda: (beat(), threading.Event().wait()), conditions=conditions)
    assert "MainThread waits in Event.wait" in str(run.failure.error)


def test_threads_that_run_one_after_another_do_not_overlap():
    def run(meanwhile):
        state = State(count=0)

        def add():
            state.count += 1

        for _ in range(2):
            thread = threading.Thread(target=add)
            thread.start()
            if meanwhile:
                add()
            thread.join()

    assert not search(lambda: run(False), 20).overlapped
    assert search(lambda: run(True), 20).overlapped


def test_a_long_while_loop_is_no_livelock():
    def drain(jobs):
        while jobs:
            jobs.pop()

    with Session() as session:
        run = session.run(
            lambda: together(lambda: drain([0] * 30_000)), conditions=Conditions(livelock_after=70_000)
        )
    assert run.failure is None
    assert run.steps > 70_000


def test_a_thread_that_is_no_daemon_must_end():
    result = search(lambda: threading.Thread(target=queue.Queue().get, name="forgotten").start())
    assert type(error_of(result)) is Deadlock
    assert "forgotten waits in Queue.get" in str(error_of(result))
    assert "forgotten" not in [thread.name for thread in threading.enumerate()]


def test_an_exception_after_the_test_has_returned():
    assert type(error_of(search(lambda: threading.Timer(60, lambda: 1 / 0).start()))) is ZeroDivisionError


def test_early_timeouts():
    def trusts_a_timeout():
        done = threading.Event()
        threading.Thread(target=done.set).start()
        assert done.wait(10)

    assert error_of(search(trusts_a_timeout, 50)) is None
    assert "(its time is up)" in search(trusts_a_timeout, early_timeouts=True).explanation


def test_watch_adds_and_narrows():
    def race_in_the_standard_library():
        table = collections.UserDict(key=1)
        together(*[lambda: table.pop("key", None)] * 2)

    assert error_of(search(race_in_the_standard_library, 50)) is None
    assert type(error_of(search(race_in_the_standard_library, watch=["collections"]))) is KeyError
    assert error_of(search(lambda: PROGRAMS["lost_update"](False), 50, watch=["racy.tensors"])) is None
    assert error_of(search(lambda: PROGRAMS["lost_update"](False), 50, watch=["racy.classic"]))


def test_random_numbers_replay_and_are_put_back():
    def unlucky():
        together(int, int)
        assert random.random() + np.random.random() < 1.5

    found = search(unlucky)
    state = random.getstate()
    if found.witness.conditions.seed:
        with Session() as session:
            assert all(session.run(unlucky, Replay(()), found.witness.conditions).failure for _ in range(10))
    assert random.getstate() == state


def test_a_failure_that_does_not_repeat_is_still_a_failure():
    runs = itertools.count()

    def third_time():
        together(int, int)
        assert next(runs) != 2

    result = search(third_time, 10)
    assert "did not fail a second time" in result.remarks[0]


def test_a_lock_that_is_tried_can_be_found_taken():
    def try_beside_a_holder():
        lock = threading.Lock()

        def hold():
            with lock:
                pass

        def attempt():
            assert lock.acquire(blocking=False)
            lock.release()

        together(hold, attempt)

    assert error_of(search(try_beside_a_holder))


WRITES = {
    "slice": "a[0:6] = 1",
    "list": "a[[0, 1, 2, 3, 4, 5]] = 1",
    "mask": "a[a == 0] = 1",
    "view": "a.reshape(2, 3).T[::-1] += 1",
    "attribute": "holder.a += 1",
    "tuple out": "np.add(a, 1, out=(a,))",
    "starred": "np.add(*(a, 1), **{'out': a})",
    "function out": "np.clip(a, 1, 2, out=a)",
    "bound": "fill = a.fill; fill(1)",
    "dunder": "a.__setitem__(..., 1)",
    "at": "np.add.at(a, range(6), 1)",
    "flat": "a.flat[:] = 1",
    "keyword": "np.copyto(dst=a, src=1)",
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_each_kind_of_write_tears_and_then_completes(write):
    code, seen = compile(write, "<write>", "exec"), set()

    def race():
        a = np.zeros(6, np.int32)
        names = {"a": a, "np": np, "holder": State(a=a)}
        together(lambda: exec(code, names), lambda: seen.add(int(a.sum())))
        assert a.sum() == 6

    assert error_of(search(race, 60)) is None
    assert seen == {0, 3, 6}


def test_a_hook_can_interrupt_at_each_place_in_turn():
    class Interrupt(Exception):
        pass

    left_locked = []
    with Session() as session:
        for moment in range(1, 12):
            lock, places = threading.Lock(), itertools.count(1)

            def careless(lock=lock):
                try:
                    lock.acquire()
                    try:
                        len("work")
                    finally:
                        lock.release()
                except Interrupt:
                    len("still traced")

            def hook(place, moment=moment, places=places):
                if place.takes_signals and next(places) == moment:
                    raise Interrupt

            session.run(careless, hook=hook)
            left_locked.append(lock.locked())
            assert next(places) > 3 or moment == 1
    assert left_locked.count(True) == 1


def test_settle_lets_the_others_reach_their_waits():
    def check():
        items, waiting = queue.Queue(), []
        threading.Thread(target=lambda: (waiting.append(1), items.get())).start()
        settle()
        assert waiting
        items.put(1)

    assert error_of(search(check, 30)) is None


def test_the_depth_of_the_stack_is_known_throughout_real_code():
    def code_objects(code):
        yield code
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                yield from code_objects(constant)

    for module in (argparse, asyncio.tasks, asyncio.streams, threading, dataclasses):
        for code in code_objects(module.__loader__.get_code(module.__name__)):
            assert stack_depths(code, list(dis.get_instructions(code))), code
