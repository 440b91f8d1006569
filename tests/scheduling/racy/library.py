"""Bugs in the use of pools, timers, event loops, files and multiprocessing's locks."""

import asyncio
import multiprocessing
import os
import queue
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace as State

from .common import lock_if, program, together


@program
def dictionary_changes_while_it_is_read(fixed):
    metrics = {"a": 1, "b": 2}

    def report():
        return [name for name in (metrics.copy() if fixed else metrics) if name]

    together(report, lambda: metrics.update(c=3))


@program
def empty_then_get(fixed):
    jobs, lock = queue.Queue(), lock_if(fixed)
    for job in range(3):
        jobs.put(job)

    def work():
        while True:
            with lock:
                if jobs.empty():
                    return
                jobs.get()

    together(work, work)


@program
def thread_starts_before_its_fields_exist(fixed):
    class Worker(threading.Thread):
        def __init__(self):
            super().__init__()
            if not fixed:
                self.start()
            self.results = []
            if fixed:
                self.start()

        def run(self):
            self.results.append(1)

    Worker().join()


@program
def result_set_on_a_cancelled_future(fixed):
    future = Future()

    def finish():
        if future.set_running_or_notify_cancel() if fixed else not future.cancelled():
            future.set_result(1)

    together(finish, future.cancel)


@program
def callback_runs_after_the_result(fixed):
    done = []
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(int)
        future.add_done_callback(lambda _: done.append(1))
        future.result()
        assert fixed or done
    assert done


@program
def pool_waits_for_itself(fixed):
    inner = ThreadPoolExecutor(1)
    with ThreadPoolExecutor(2) as pool, inner:
        gate = threading.Semaphore(2)

        def outer():
            with gate:
                return (inner if fixed else pool).submit(int).result()

        for future in [pool.submit(outer), pool.submit(outer)]:
            future.result()


@program
def event_cleared_after_the_work(fixed):
    items, wake, done = [], threading.Event(), []

    def work():
        while len(done) < 2:
            wake.wait()
            if fixed:
                wake.clear()
            while items:
                done.append(items.pop())
            if not fixed:
                wake.clear()

    def submit():
        for item in range(2):
            items.append(item)
            wake.set()

    together(work, submit)


@program
def timer_fires_as_it_is_cancelled(fixed):
    state, lock = State(connection=[], renewed=False), threading.Lock()

    def expire():
        with lock:
            if not (fixed and state.renewed):
                state.connection = None

    timer = threading.Timer(30, expire)
    timer.start()
    threading.Event().wait(30)
    with lock:
        timer.cancel()
        state.renewed, alive = True, state.connection is not None
    timer.join()
    assert not alive or state.connection is not None


@program
def loop_is_not_woken_from_a_thread(fixed):
    async def main():
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        call = loop.call_soon_threadsafe if fixed else loop.call_soon
        threading.Thread(target=call, args=(future.set_result, 1)).start()
        await future

    asyncio.run(main())


@program
def channel_misses_its_waiter(fixed):
    items, state, lock = [], State(waiter=None), lock_if(fixed)

    async def get():
        with lock:
            waiter = None if items else asyncio.get_running_loop().create_future()
            state.waiter = waiter
        if waiter is not None:
            await asyncio.wait_for(waiter, 3600)
        return items.pop()

    def put():
        with lock:
            items.append(1)
            if (waiter := state.waiter) is not None:
                waiter.get_loop().call_soon_threadsafe(waiter.set_result, None)

    together(lambda: asyncio.run(get()), put)


@program
def tasks_race_in_their_threads(fixed):
    seen, lock = {}, lock_if(fixed)

    def count(word):
        with lock:
            seen[word] = seen.get(word, 0) + 1

    async def main():
        await asyncio.gather(asyncio.to_thread(count, "a"), asyncio.to_thread(count, "a"))

    asyncio.run(main())
    assert seen == {"a": 2}


@program
def shared_value_locked_for_each_access(fixed):
    value = multiprocessing.Value("i", 0)

    def add():
        with value.get_lock() if fixed else lock_if(False):
            value.value += 1

    together(add, add)
    assert value.value == 2


@program
def folder_made_after_a_look(fixed):
    with tempfile.TemporaryDirectory() as parent:
        folder = os.path.join(parent, "checkpoints")

        def save():
            if not os.path.exists(folder):
                os.makedirs(folder, exist_ok=fixed)

        together(save, save)


@program
def generator_shared_by_workers(fixed):
    def numbers():
        state = State(next=0)
        while True:
            state.next += 1
            yield state.next

    source, lock = numbers(), lock_if(fixed)

    def take():
        with lock:
            next(source)

    together(take, take)
