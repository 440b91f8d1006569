"""Staging maps. `size` counts float32 elements."""

import asyncio
import contextlib
import functools
import itertools
import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tensorbaton_conformance.checks import expect_equal

from ..case import Baseline, Bench, Case, Workload, varied
from .limits import MEMORY_COPY, random_floats
from .threads import side_by_side

_SMALL = 16
_PIPELINE_ENTRIES = 256
_PIPELINE_CAPACITY = 8


def _round_trip(staged: Any, array: Any, first_key: int = 0) -> Workload:
    put, get, keys, values = staged.put, staged.get, itertools.count(first_key), [array]

    def step() -> Any:
        put(next(keys), values)
        return get()

    return Workload(step, lambda entry: expect_equal(entry[1], values, "the entry's values"))


@contextmanager
def _put_get(bench: Bench, size: int) -> Iterator[Workload]:
    yield _round_trip(
        bench.impl.StagingMap(["float32"], capacity=_PIPELINE_CAPACITY), random_floats(bench, size)
    )


@contextmanager
def _queue_put_get(bench: Bench, size: int) -> Iterator[Workload]:
    plain: queue.Queue[Any] = queue.Queue(_PIPELINE_CAPACITY)
    array = random_floats(bench, size)

    def step() -> Any:
        plain.put(array)
        return plain.get()

    yield Workload(step, lambda got: expect_equal(got, array, "the item"))


@contextmanager
def _named(bench: Bench, size: int) -> Iterator[Workload]:
    staged = bench.impl.StagingMap(["float32"], shapes=[[None]], names=["x"], capacity=_PIPELINE_CAPACITY)
    put, get, keys, values = staged.put, staged.get, itertools.count(), {"x": random_floats(bench, size)}

    def step() -> Any:
        put(next(keys), values)
        return get()

    yield Workload(step, lambda entry: expect_equal(entry[1]["x"], values["x"], "the entry's value"))


@contextmanager
def _ordered(bench: Bench, held: int) -> Iterator[Workload]:
    """Keys arrive shuffled within windows of 64, as from workers that finish out of order."""
    staged, values = bench.impl.StagingMap(["float32"], ordered=True), [random_floats(bench, _SMALL)]
    order = bench.trial.rng.permutation(64).tolist()
    keys = (window + offset for window in itertools.count(0, 64) for offset in order)
    put, get = staged.put, staged.get
    for key in itertools.islice(keys, held):
        put(key, values)

    def step() -> Any:
        put(next(keys), values)
        return get()

    def verify(entry: Any) -> None:
        expect_equal(step(), (entry[0] + 1, values), "the next entry in order")
        expect_equal(staged.size(), held, "the entries held")

    yield Workload(step, verify)


@contextmanager
def _beside_getters(bench: Bench, waiting: int) -> Iterator[Workload]:
    """A put and a get, while other threads wait for other keys."""
    staged, array = bench.impl.StagingMap(["float32"], capacity=0), random_floats(bench, _SMALL)
    getters = [bench.trial.start(f"get({key})", staged.get, key) for key in range(waiting)]
    for getter in getters[-5:]:
        getter.expect_waiting("a getter to wait for its key")
    yield _round_trip(staged, array, first_key=waiting)
    for key, getter in enumerate(getters):
        staged.put(key, [array])
        expect_equal(getter.result("the getter to be served"), (key, [array]), "the getter's entry")


@contextmanager
def _flowing(put: Callable[[int, Any], object], get: Callable[[], Any], threads: int) -> Iterator[Workload]:
    share = _PIPELINE_ENTRIES // threads
    entries = [[np.full(_SMALL, key, np.float32)] for key in range(_PIPELINE_ENTRIES)]

    def produce(first: int) -> list[Any]:
        for key in range(first, first + share):
            put(key, entries[key])
        return []

    def consume() -> list[Any]:
        return [get() for _ in range(share)]

    def verify(shares: list[list[Any]]) -> None:
        got = sorted(itertools.chain(*shares), key=lambda entry: int(entry[0]))
        expect_equal(got, list(enumerate(entries)), "the entries received")

    producers = [functools.partial(produce, share * number) for number in range(threads)]
    with side_by_side([*producers, *[consume] * threads]) as step:
        yield Workload(step, verify, operations=_PIPELINE_ENTRIES)


def _pipeline(bench: Bench, threads: int) -> Any:
    """That many producers feed that many consumers through a bounded map."""
    staged = bench.impl.StagingMap(["float32"], capacity=_PIPELINE_CAPACITY)
    return _flowing(staged.put, staged.get, threads)


def _queue_pipeline(bench: Bench, threads: int) -> Any:
    plain: queue.Queue[Any] = queue.Queue(_PIPELINE_CAPACITY)
    return _flowing(lambda key, values: plain.put((key, values)), plain.get, threads)


@contextmanager
def _between_tasks(put: Callable[[int, Any], Any], get: Callable[[], Any]) -> Iterator[Workload]:
    entries = [[np.full(_SMALL, key, np.float32)] for key in range(_PIPELINE_ENTRIES)]

    async def produce() -> None:
        for key, values in enumerate(entries):
            await put(key, values)

    async def consume() -> list[Any]:
        producer = asyncio.create_task(produce())
        got = [await get() for _ in entries]
        await producer
        return got

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        yield Workload(
            lambda: loop.run_until_complete(consume()),
            lambda got: expect_equal(got, list(enumerate(entries)), "the entries received"),
            operations=_PIPELINE_ENTRIES,
        )


def _async_pipeline(bench: Bench) -> Any:
    staged = bench.impl.StagingMap(["float32"], capacity=_PIPELINE_CAPACITY)
    return _between_tasks(staged.async_put, staged.async_get)


def _async_queue_pipeline(bench: Bench) -> Any:
    plain: asyncio.Queue[Any] = asyncio.Queue(_PIPELINE_CAPACITY)
    return _between_tasks(lambda key, values: plain.put((key, values)), plain.get)


_QUEUE = Baseline("queue.Queue", "peer", _queue_put_get)

CASES = [
    Case("staging.put-get", _put_get, {"size": _SMALL}, [_QUEUE.aiming(4), MEMORY_COPY], unit="entries"),
    *(
        Case("staging.put-get", _put_get, {"size": size}, [_QUEUE, MEMORY_COPY], unit="entries")
        for size in (2**12, 2**20)
    ),
    Case(
        "staging.named",
        _named,
        {"size": _SMALL},
        [_QUEUE.aiming(3)],
        needs=["names", "shapes"],
        unit="entries",
    ),
    Case(
        "staging.async-pipeline",
        _async_pipeline,
        baselines=[Baseline("asyncio.Queue", "peer", _async_queue_pipeline, 4)],
        needs=["async"],
        unit="entries",
    ),
    Case("staging.ordered", _ordered, {"held": 1000}, needs=["ordered"], unit="entries"),
    Case(
        "staging.ordered",
        _ordered,
        {"held": 1_000_000},
        [Baseline("itself with 1,000 held", "limit", varied(_ordered, held=1000), 2)],
        needs=["ordered"],
        unit="entries",
        full=True,
    ),
    Case(
        "staging.beside-getters",
        _beside_getters,
        {"waiting": 200},
        [Baseline("itself with none waiting", "limit", varied(_beside_getters, waiting=0), 2)],
        needs=["keyed"],
        unit="entries",
    ),
    *(
        Case(
            "staging.pipeline",
            _pipeline,
            {"threads": threads},
            [Baseline("queue.Queue", "peer", _queue_pipeline, 1.8 if threads == 1 else None)],
            unit="entries",
            contended=True,
            full=threads == 8,
        )
        for threads in (1, 2, 4, 8)
    ),
]
