"""Twenty benchmarks, from about a microsecond to a few milliseconds a call."""

import queue
import random

import numpy as np
import pytest
import workloads


@pytest.mark.parametrize("steps", [20, 200, 2000, 20000])
def test_arithmetic(benchmark, steps):
    benchmark(workloads.arithmetic, steps)


@pytest.mark.parametrize("records", [1, 10, 100])
def test_json(benchmark, records):
    document = [{"id": number, "name": f"item {number}"} for number in range(records)]
    assert benchmark(workloads.round_trip, document) == document


@pytest.mark.parametrize("words", [3, 30, 300])
def test_words(benchmark, words):
    benchmark(workloads.count_words, " ".join(f"w{number % 50}" for number in range(words)))


@pytest.mark.parametrize("size", [10, 1000, 10000])
def test_array(benchmark, size):
    benchmark(workloads.normalise, np.arange(size, dtype="float32"))


@pytest.mark.parametrize("size", [100, 1000, 10000])
def test_sort(benchmark, size):
    items = random.Random(0).sample(range(size), size)
    benchmark.pedantic(workloads.sort, setup=lambda: ((items.copy(),), {}), rounds=300_000 // size)


def test_queue(benchmark):
    benchmark(workloads.put_and_get, queue.Queue())


@pytest.mark.parametrize("threads", [1, 2])
def test_pipeline(benchmark, threads):
    benchmark(workloads.pipeline, threads)


@pytest.mark.ranks(2)
def test_round(benchmark, group):
    with group.add_segment(0, size=10_000) as segment:
        benchmark(workloads.rounds, segment, np.ones(10_000, "float32"))
