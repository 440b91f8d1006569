"""Correct code that is awkward to steer. None of it may be accused, hang, or cost real time."""

import _thread
import asyncio
import datetime
import functools
import importlib
import itertools
import logging
import multiprocessing
import multiprocessing.pool
import pickle
import queue
import random
import sys
import threading
import time
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from time import monotonic, sleep
from types import SimpleNamespace as State

import numpy as np
import pytest
from racy.common import together

import tensorbaton as tb

pytestmark = pytest.mark.interleave(schedules=20)

HOUR = 3600
LOCK, RECURSIVE, CHANGED = threading.Lock(), threading.RLock(), threading.Condition()
ACQUIRE, RELEASE = LOCK.acquire, LOCK.release
SIMPLE, BOUNDED = queue.SimpleQueue(), queue.Queue(1)
PROCESS_LOCK = multiprocessing.Lock()
POOL = ThreadPoolExecutor(2)


@pytest.fixture(scope="module", autouse=True)
def _pool_is_shut_down():
    yield
    POOL.shutdown()


@pytest.mark.parametrize(
    "lock", [LOCK, RECURSIVE, CHANGED, PROCESS_LOCK, multiprocessing.RLock(), threading.BoundedSemaphore()]
)
def test_locks_made_at_import(lock):
    state = State(count=0)

    def add():
        with lock:
            state.count += 1
        assert lock.acquire(timeout=HOUR)
        state.count += 1
        lock.release()

    together(add, add, add)
    assert state.count == 6


def test_methods_of_a_lock_that_were_taken_at_import():
    state = State(count=0)

    def add():
        ACQUIRE()
        state.count += 1
        RELEASE()

    together(add, add)
    assert state.count == 2


@pytest.mark.parametrize("channel", [SIMPLE, BOUNDED])
def test_queues_made_at_import(channel):
    got = []
    together(lambda: [channel.put(n) for n in range(3)], lambda: got.extend(channel.get() for _ in range(3)))
    assert got == [0, 1, 2]
    with pytest.raises(queue.Empty):
        channel.get(timeout=HOUR)


@pytest.mark.parametrize("changed", [CHANGED, multiprocessing.Condition()])
def test_conditions_made_at_import(changed):
    items = []

    def take():
        with changed:
            assert changed.wait_for(lambda: items, HOUR)

    def give():
        with changed:
            items.append(1)
            changed.notify_all()

    together(take, take, give)


def test_every_clock_moves_with_a_sleep():
    clocks = [monotonic, time.time, time.perf_counter, lambda: time.time_ns() / 1e9]
    clocks.append(lambda: datetime.datetime.now(datetime.UTC).timestamp())
    before = [read() for read in clocks]
    together(lambda: sleep(HOUR), lambda: threading.Event().wait(HOUR / 2))
    assert [read() - start for read, start in zip(clocks, before, strict=True)] == pytest.approx(
        [HOUR] * 5, abs=0.1
    )


def test_sleepers_wake_in_order():
    woken = []
    together(*(lambda n=n: (sleep(n / 1000), woken.append(n)) for n in (3, 1, 2)))
    assert woken == [1, 2, 3]


def test_bad_arguments_are_refused_as_ever():
    for call in (lambda: sleep(-1), lambda: LOCK.acquire(False, 1), lambda: SIMPLE.get(timeout=-1)):
        with pytest.raises(ValueError, match=r"timeout|negative"):
            call()
    for call in (LOCK.release, RECURSIVE.release, threading.Thread().join, threading.current_thread().join):
        with pytest.raises(RuntimeError):
            call()
    assert pickle.loads(pickle.dumps(sleep)) is sleep


def test_a_subclass_of_thread_and_a_timer():
    class Worker(threading.Thread):
        def run(self):
            self.seen = threading.current_thread(), self.daemon

    worker, fired = Worker(), threading.Event()
    worker.start()
    threading.Timer(HOUR, fired.set).start()
    worker.join()
    assert worker.seen == (worker, False)
    assert not worker.is_alive()
    assert fired.wait()


def test_a_bare_thread():
    done = threading.Event()
    _thread.start_new_thread(done.set, ())
    assert done.wait(1)


def test_the_pool_of_a_module():
    assert sorted(future.result() for future in as_completed([POOL.submit(abs, -n) for n in range(3)])) == [
        0,
        1,
        2,
    ]


def test_the_same_pool_in_the_next_test():
    assert not wait([POOL.submit(sleep, HOUR) for _ in range(3)]).not_done


def test_a_pool_that_is_never_shut_down():
    assert list(ThreadPoolExecutor(2).map(abs, [-1, -2])) == [1, 2]
    assert threading.active_count() < 20


def test_the_thread_pool_of_multiprocessing():
    with multiprocessing.pool.ThreadPool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]


def test_the_queue_of_multiprocessing():
    channel = multiprocessing.Queue()
    together(lambda: channel.put(1), lambda: channel.put(channel.get(timeout=HOUR) + 1))
    assert channel.get() == 2
    channel.close()
    channel.join_thread()


def test_daemons_that_wait_tick_or_swallow_everything_do_not_pile_up():
    def tick():
        while True:
            sleep(1)

    def swallow():
        while True:
            try:
                queue.Queue().get()
            except BaseException:
                continue

    before = threading.active_count()
    for target in (tick, swallow):
        threading.Thread(target=target, daemon=True).start()
    assert threading.active_count() == before + 2
    assert sum("swallow" in thread.name for thread in threading.enumerate()) <= 2


JOBS, SHARED_BY_DAEMONS, HELD_BY_DAEMONS = queue.Queue(), threading.Condition(), threading.Lock()


@pytest.fixture
def done():
    done = queue.Queue()

    def work():
        while True:
            done.put(JOBS.get())

    threading.Thread(target=work, daemon=True).start()
    return done


def test_the_daemon_of_an_earlier_schedule_steals_no_work(done):
    JOBS.put(1)
    assert done.get(timeout=1) == 1


@pytest.mark.interleave(schedules=300)
def test_a_daemon_that_is_unwound_leaves_a_condition_as_it_was():
    items, taken = [], threading.Event()

    def work():
        while True:
            with SHARED_BY_DAEMONS:
                SHARED_BY_DAEMONS.wait_for(lambda: items)
                items.pop()
            taken.set()

    threading.Thread(target=work, daemon=True).start()
    with SHARED_BY_DAEMONS:
        items.append(1)
        SHARED_BY_DAEMONS.notify_all()
    assert taken.wait(1)
    assert len(SHARED_BY_DAEMONS._waiters) <= 2


def test_a_daemon_that_sleeps_with_a_lock_of_its_module():
    worked = threading.Event()

    def work():
        while True:
            with HELD_BY_DAEMONS:
                worked.set()
                sleep(1)
            sleep(5)

    threading.Thread(target=work, daemon=True).start()
    assert worked.wait(HOUR)


def test_a_loop_that_runs_for_ever_in_a_daemon():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    assert asyncio.run_coroutine_threadsafe(asyncio.sleep(HOUR, 1), loop).result() == 1


@functools.cache
def lazily_started_server():
    requests = queue.Queue()

    def serve():
        while True:
            requests.get().set()

    threading.Thread(target=serve, daemon=True).start()
    return requests


def test_a_daemon_that_is_started_once():
    lazily_started_server().put(done := threading.Event())
    assert done.wait(1)


@pytest.fixture(scope="class")
def poller():
    state = State(jobs=[], stop=False)

    def poll():
        while not state.stop:
            while state.jobs:
                state.jobs.pop().set()
            sleep(0.01)

    thread = threading.Thread(target=poll)
    thread.start()
    yield state
    state.stop = True
    thread.join()


class TestWithAWiderFixture:
    @pytest.mark.parametrize("turn", [1, 2])
    def test_its_thread_lives_on(self, poller, turn):
        poller.jobs.append(done := threading.Event())
        assert done.wait(5)


def test_logging_and_capture(caplog, capsys, tmp_path, monkeypatch):
    together(*[lambda: logging.getLogger("mine").warning("hello")] * 2, lambda: print("once"))
    assert caplog.messages == ["hello", "hello"]
    assert capsys.readouterr().out == "once\n"
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").touch()


def test_imports_in_workers(tmp_path, monkeypatch):
    (tmp_path / "imported_late.py").write_text("import time\nfirst = 1\ntime.sleep(1)\nlast = 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    together(*[lambda: importlib.import_module("imported_late").last] * 2)
    assert sys.modules.pop("imported_late").last == 2


@pytest.mark.interleave(schedules=6)
def test_a_spin_on_a_sleeper():
    state = State(go=False)

    def spin():
        while not state.go:
            pass

    together(spin, lambda: (sleep(2), setattr(state, "go", True)))


@pytest.mark.interleave(schedules=3)
@pytest.mark.parametrize("threaded", [False, True])
def test_a_spin_on_the_clock(threaded):
    def spin():
        end = monotonic() + 10
        while monotonic() < end:
            pass

    together(spin) if threaded else spin()


@pytest.mark.interleave(schedules=2)
def test_long_work_is_neither_late_nor_a_livelock():
    state = State(count=0)

    def work():
        while state.count < 15_000:
            state.count += 1

    thread = threading.Thread(target=work)
    thread.start()
    thread.join(timeout=1)
    assert state.count == 15_000


def test_two_event_loops():
    async def serve(box):
        box.put((asyncio.get_running_loop(), stop := asyncio.Event()))
        await stop.wait()

    async def main():
        box = queue.Queue()
        server = asyncio.create_task(asyncio.to_thread(asyncio.run, serve(box)))
        loop, stop = await asyncio.to_thread(box.get)
        assert await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asyncio.sleep(HOUR, 7), loop)) == 7
        loop.call_soon_threadsafe(stop.set)
        await server
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.Event().wait(), HOUR)

    asyncio.run(main())


def test_a_finalizer_of_a_thread_local_wakes_a_waiter():
    class Resource:
        pass

    local, freed = threading.local(), threading.Event()

    def use():
        local.resource = Resource()
        weakref.finalize(local.resource, freed.set)

    threading.Thread(target=use).start()
    assert freed.wait(1)


def test_an_exception_that_a_hook_of_the_tests_own_catches(monkeypatch):
    caught = []
    monkeypatch.setattr(threading, "excepthook", lambda arguments: caught.append(arguments.exc_type))
    together(lambda: 1 / 0, sys.exit)
    assert ZeroDivisionError in caught


def test_writes_to_different_elements_do_not_disturb_each_other():
    array, records = np.zeros((4, 6)), np.zeros(4, [("a", "i2"), ("b", "f8")])

    def even():
        array[:, ::2] += 1
        array[[0, 1], 0] = 5
        records["a"] = 1
        np.add(array, 1, out=array, where=np.arange(6) == 2)

    def odd():
        array[:, 1::2] = np.nan
        array[np.tile(np.arange(6) == 1, (4, 1))] = 7
        records["b"].fill(2)
        with pytest.raises(ValueError, match="broadcast"):
            array[:, 3] = [1, 2]

    together(even, odd)
    np.testing.assert_array_equal(array[1:3], [[5, 7, 2, np.nan, 1, np.nan], [1, 7, 2, np.nan, 1, np.nan]])
    assert records.tolist() == [(1, 2.0)] * 4


def test_operands_that_will_not_be_looked_at():
    class Unhashable(type):
        __hash__ = None

    class Touchy(metaclass=Unhashable):
        def __getattr__(self, name):
            raise RuntimeError(name)

        def __call__(self, *arguments, **keywords):
            return 1

    def use():
        touchy, masked, words = Touchy(), np.ma.zeros(4), np.array(["a", "b"])
        assert touchy(touchy, out=words) == touchy(*iter([1])) == 1
        masked[:2] = np.ma.masked
        masked += 1
        words[:] = "c"
        growing = np.zeros(2)
        growing.resize(4)
        view = growing[:1]
        with pytest.raises(ValueError, match="cannot resize"):
            growing.resize(8)
        assert view.base.size == 4
        assert (masked.sum(), words.tolist()) == (2, ["c", "c"])

    together(use, use)


def test_calls_that_are_atomic_stay_so():
    counter, seen, table = itertools.count(), [], {}
    together(*[lambda: seen.append((next(counter), table.setdefault("key", random.random())))] * 3)
    assert sorted(seen) == [(number, table["key"]) for number in range(3)]


def test_our_staging_map():
    staged, got = tb.StagingMap([np.float32], capacity=1), []
    together(
        lambda: [staged.put(key, [np.full(2, key, np.float32)]) for key in range(3)],
        lambda: got.extend(staged.get(key)[1][0][0] for key in range(3)),
    )
    assert got == [0, 1, 2]
    with pytest.raises(TimeoutError):
        staged.get(9, timeout=HOUR)


class TestInAClass:
    def test_the_instance_is_new(self):
        assert not vars(self)
        self.used = True
        together(int, int)


class TestWithUnittest(unittest.TestCase):
    def setUp(self):
        assert not hasattr(self, "items")
        self.items = []

    def test_set_up_runs_for_each_schedule(self):
        with self.subTest("inner"):
            together(*[lambda: self.items.append(1)] * 2)
        assert self.items == [1, 1]
