"""Fairness, closing and asyncio. Tasks make exact schedules: one runs only when the test lets it."""

import asyncio
import functools
import gc
import random
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorbaton as tb


def in_a_loop(test):
    @functools.wraps(test)
    def run(**arguments):
        asyncio.run(asyncio.wait_for(test(**arguments), 60))

    return run


async def settle():
    for _ in range(20):
        await asyncio.sleep(0)


async def parked(call):
    task = asyncio.ensure_future(call)
    await settle()
    assert not task.done()
    return task


async def cancelled(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def of(nbytes):
    return np.zeros(nbytes, "uint8")


@in_a_loop
async def test_small_puts_do_not_starve_a_large_one():
    staging = tb.StagingMap(["uint8"], memory_limit=10)
    staging.put(0, [of(3)])
    staging.put(1, [of(3)])
    large = await parked(staging.async_put(2, [of(9)]))
    small = await parked(staging.async_put(3, [of(3)]))
    for _ in range(2):
        staging.get()
        with pytest.raises(TimeoutError):
            staging.put(4, [of(2)], timeout=0)
    await large
    assert (staging.get()[0], small.done()) == (2, False)
    await small


@in_a_loop
async def test_a_large_put_that_gives_up_lets_the_next_in():
    staging = tb.StagingMap(["uint8"], memory_limit=10)
    staging.put(0, [of(3)])
    large = await parked(staging.async_put(1, [of(9)]))
    small = await parked(staging.async_put(2, [of(3)]))
    await cancelled(large)
    await small
    assert staging.nbytes() == 6


@in_a_loop
async def test_puts_that_others_depend_on_pass_a_large_one():
    staging = tb.StagingMap(["uint8"] * 3, memory_limit=10)
    staging.put(0, [of(2)], [0])
    large = await parked(staging.async_put(1, [of(7), of(1), of(1)]))
    staging.put(0, [of(1)], [1], timeout=0)
    staging.put(0, [of(1)], [2], timeout=0)
    part = await parked(staging.async_put(2, [of(1)], [0]))
    get = await parked(staging.async_get(2, [0]))
    await part
    staging.put(2, [of(1), of(1)], [1, 2], timeout=0)
    await get
    staging.get(0)
    staging.get(2, [1, 2])
    await large
    staging.get()
    assert staging.nbytes() == 0


@in_a_loop
async def test_a_first_part_does_not_queue_behind_a_put_that_waits_for_capacity():
    staging = tb.StagingMap(["uint8"] * 2, capacity=1, memory_limit=100)
    staging.put(0, [1, 1])
    whole = await parked(staging.async_put(1, [1, 1]))
    staging.put(2, [1], [0], timeout=0)
    assert staging.incomplete_size() == 1
    await cancelled(whole)


@in_a_loop
async def test_a_get_cancelled_after_its_wake_up_passes_it_on():
    staging = tb.StagingMap(["int64"])
    first, second = await parked(staging.async_get()), await parked(staging.async_get())
    staging.put(0, [7])
    await cancelled(first)
    assert await second == (0, [7])


@in_a_loop
async def test_a_put_cancelled_after_its_wake_up_stores_nothing_and_passes_it_on():
    staging = tb.StagingMap(["int64"], capacity=1)
    staging.put(0, [0])
    first, second = await parked(staging.async_put(1, [1])), await parked(staging.async_put(2, [2]))
    staging.get()
    await cancelled(first)
    await second
    assert (staging.get(), staging.size()) == ((2, [2]), 0)


@in_a_loop
async def test_a_get_cancelled_after_a_hand_over_leaves_the_entry_in_the_map():
    staging = tb.StagingMap(["int64"], capacity=1)
    staging.put(9, [9])
    get = await parked(staging.async_get(0))
    staging.put(0, [7], timeout=0)
    staging.get(9)
    with pytest.raises(TimeoutError):
        staging.put(0, [8], timeout=0)
    await cancelled(get)
    assert (staging.get(0, timeout=0), staging.nbytes()) == ((0, [7]), 0)


@in_a_loop
async def test_a_put_cancelled_as_its_get_arrives_is_not_delivered():
    staging = tb.StagingMap(["int64"], capacity=1)
    staging.put(9, [9])
    put = await parked(staging.async_put(0, [7]))
    get = asyncio.ensure_future(staging.async_get(0))
    await asyncio.sleep(0)
    await cancelled(put)
    await staging.async_put(0, [8])
    assert await get == (0, [8])


@pytest.mark.parametrize("keyed", [False, True])
@in_a_loop
async def test_nothing_is_lost_or_doubled_under_random_cancellation(keyed):
    staging, rng = tb.StagingMap(["int64"], capacity=2), random.Random(5)

    async def persist(call):
        while True:
            task = asyncio.ensure_future(call())
            for _ in range(rng.randrange(12)):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            if not task.cancelled():
                return task.result()

    async def produce(keys):
        for key in keys:
            await persist(functools.partial(staging.async_put, key, [key]))

    async def consume():
        return [
            await persist(functools.partial(staging.async_get, key if keyed else None)) for key in range(300)
        ]

    taken, *_ = await asyncio.gather(consume(), *(produce(range(first, 300, 4)) for first in range(4)))
    assert sorted(taken) == [(key, [key]) for key in range(300)]
    assert staging.nbytes() == 0


@in_a_loop
async def test_a_thread_feeds_an_async_loop_until_it_closes():
    staging = tb.StagingMap(["int64"], capacity=1)
    with pytest.raises(TimeoutError):
        await staging.async_get(timeout=0.01)

    def produce():
        with staging:
            for key in range(50):
                staging.put(key, [key], timeout=60)

    producer = asyncio.ensure_future(asyncio.to_thread(produce))
    assert [key async for key, _ in staging] == list(range(50))
    await producer


@pytest.mark.parametrize("shared", [False, True])
def test_the_first_error_is_kept_though_the_map_was_closed_already(shared):
    staging = tb.StagingMap(["int64"], shared=shared)
    for error in (None, KeyError("first"), OSError("second"), None):
        staging.close(error)
    with pytest.raises(KeyError, match="first"):
        staging.get(timeout=60)


def test_a_task_whose_loop_was_closed_holds_nobody_up():
    staging, loop = tb.StagingMap(["int64"], capacity=1), asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)
    staging.put(0, [0])
    loop.run_until_complete(parked(staging.async_put(1, [1])))
    loop.close()
    staging.get()
    staging.put(2, [2], timeout=0)
    gc.collect()
    assert staging.get() == (2, [2])


@pytest.mark.parametrize("failure", [OSError("the disk is gone"), tb.Closed("another map is closed")])
def test_a_producers_failure_ends_iteration_with_that_error(failure):
    staging, keys = tb.StagingMap(["int64"], capacity=1), []

    def produce():
        with staging:
            for key in range(3):
                staging.put(key, [key], timeout=60)
            raise failure

    with ThreadPoolExecutor() as pool:
        pool.submit(produce)
        with pytest.raises(type(failure)) as raised:
            keys.extend(key for key, _ in staging)
    assert (raised.value, keys) == (failure, [0, 1, 2])


def test_the_first_error_is_kept_whenever_it_comes():
    staging = tb.StagingMap(["int64"])
    staging.close()
    assert list(staging) == []
    with pytest.raises(tb.Closed):
        staging.get()
    for error in (KeyError("first"), None, OSError("second")):
        staging.close(error)
    with pytest.raises(KeyError):
        staging.get()
    with pytest.raises(tb.Closed):
        staging.put(0, [0])


def test_an_ordered_map_does_not_remember_the_keys_that_have_left():
    staging, value = tb.StagingMap(["uint8"], ordered=True), [of(1)]
    staging.put(0, value)
    tracemalloc.start()
    try:
        for key in range(1_000, 6_000):
            staging.put(key * (-1) ** key, value)
            staging.get(key * (-1) ** key)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 50_000
    assert staging.get()[0] == 0


def test_threads_with_short_timeouts_lose_nothing_in_hand_overs():
    staging, stop = tb.StagingMap(["int64"], capacity=1), threading.Event()
    staging.put(-1, [-1])

    def persist(call, *args):
        while not stop.is_set():
            try:
                return call(*args, timeout=0.0002)
            except TimeoutError:
                continue
        return None

    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: [persist(staging.put, key, [key]) for key in range(500)])
        consumer = pool.submit(lambda: [persist(staging.get, key) for key in range(500)])
        try:
            assert consumer.result(120) == [(key, [key]) for key in range(500)]
        finally:
            stop.set()
    assert staging.size() == 1


@in_a_loop
async def test_no_wake_up_is_lost_in_any_mix_of_waiting_calls():
    """Once the tasks have settled, waking every one of them must change nothing."""
    rng = random.Random(3)

    def any_call(staging):
        key, indices = rng.randrange(5), rng.choice([None, None, [0], [1], [2], [2, 0]])
        if rng.random() < 0.6:
            return staging.async_put(key, [of(rng.randrange(5)) for _ in indices or range(3)], indices)
        return staging.async_get(rng.choice([None, key, key]), indices)

    for _ in range(60):
        staging, tasks = tb.StagingMap(["uint8"] * 3, capacity=rng.randrange(3), memory_limit=12), []
        for _ in range(12):
            tasks += [asyncio.ensure_future(any_call(staging)) for _ in range(rng.randrange(1, 4))]
            for _ in range(rng.randrange(1, 4)):
                await asyncio.sleep(0)
            rng.choice([rng.choice(tasks).cancel] * 9 + [staging.clear])()
            await settle()
            await settle()
            ended = [task.done() for task in tasks]
            staging._state.waiters.wake_all()
            await settle()
            assert [task.done() for task in tasks] == ended
        staging.close()
        await asyncio.gather(*tasks, return_exceptions=True)
