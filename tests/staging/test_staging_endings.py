"""How a map's use ends: early, incomplete, or with many calls still waiting."""

import asyncio
import subprocess
import sys

import pytest

import tensorbaton as tb
from tensorbaton._staging.state import State

PRODUCER = """
import os, threading, tensorbaton as tb
from concurrent.futures import ThreadPoolExecutor
staging = tb.StagingMap(["int64"], capacity=2)
def produce(into=staging):
    with into:
        for key in range(50):
            into.put(key, [key])
def start(target, daemon=False):
    (thread := threading.Thread(target=target, daemon=daemon)).start()
    return thread
"""


def run(program):
    done = subprocess.run(
        [sys.executable, "-c", PRODUCER + program], capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize(
    "start",
    [
        "start(produce)",
        "pool = ThreadPoolExecutor(); pool.submit(produce)",
        "start(start(produce).join)",
        "first = tb.StagingMap(['int64'], capacity=1); start(lambda: produce(first));"
        "start(lambda: [staging.put(*entry) for entry in first])",
    ],
)
def test_a_consumer_that_leaves_early_does_not_keep_the_program_alive(start):
    assert run(f"{start}\nfor key, _ in staging: break\nprint(key)") == "0\n"


@pytest.mark.parametrize("daemon", [False, True])
def test_a_slow_consumer_that_outlasts_the_main_thread_loses_nothing(daemon):
    program = f"""
begun = threading.Event()
def consume():
    for key, _ in staging:
        begun.set()
        os.write(1, b"%d " % key)  # a daemon must not hold the lock of sys.stdout at the exit
        if key < 3:
            threading.main_thread().join(0.1), threading.Event().wait(0.1)
start(produce), start(consume, {daemon}), begun.wait(60)
"""
    assert run(program).split()[:47] == list(map(str, range(47)))


def test_iteration_does_not_end_normally_over_incomplete_entries():
    with tb.StagingMap(["int64"] * 2) as staging:
        staging.put(7, [1], [0])

    async def consume():
        return [entry async for entry in staging]

    for iterate in (lambda: list(staging), lambda: asyncio.run(consume())):
        with pytest.raises(tb.Closed, match="1 entries incomplete, such as key 7"):
            iterate()


@pytest.mark.parametrize("bound", [{"capacity": 4}, {"memory_limit": 64}])
@pytest.mark.parametrize("style", ["keyed", "keyless", "taken in parts", "in parts"])
def test_many_waiters_cost_linear_work(bound, style, monkeypatch):
    looks, fits = [], State._fits
    monkeypatch.setattr(State, "_fits", lambda *arguments: looks.append(None) or fits(*arguments))

    async def job(count):
        staging = tb.StagingMap(["int64"] * 2, **bound)

        async def put(key):
            for part in [[0], [1]] if style == "in parts" and "capacity" in bound else [[0, 1]]:
                await staging.async_put(key, [key] * len(part), part)

        async def get(key):
            for part in [[0], [1]] if style == "taken in parts" else [None]:
                await staging.async_get(None if style == "keyless" else key, part)

        looks.clear()
        await asyncio.wait_for(asyncio.gather(*map(put, range(count)), *map(get, range(count))), 60)
        return len(looks)

    assert asyncio.run(job(800)) < 10 * asyncio.run(job(100))
