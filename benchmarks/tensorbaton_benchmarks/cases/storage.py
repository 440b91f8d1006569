"""Shared storage. `size` counts float32 elements."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbaton_conformance.checks import Link, Trial, expect_equal
from tensorbaton_conformance.loading import load_on

from ..case import Baseline, Bench, Case, Workload, through
from .limits import MEMORY_COPY, random_floats

_PER_PAGE = mmap.PAGESIZE // 4
_64_MIB = 2**24


def _one_of_each_page(array: NDArray[np.float32]) -> float:
    return float(array[::_PER_PAGE].sum(dtype=np.float64))


def _read_storages(trial: Trial, link: Link, implementation: str) -> None:
    attach = load_on(implementation, trial.options.device).SharedStorage.attach
    while name := link.receive():
        storage = attach(name, "float32")
        total = _one_of_each_page(storage.array)
        storage.close()
        link.send(total)


def _holding(storages: Any, array: NDArray[np.float32], name: str) -> Any:
    if hasattr(storages, "from_array"):
        return storages.from_array(array, name=name)
    storage = storages.create(array.size, "float32", name=name)
    storage.array[...] = array
    return storage


@contextmanager
def _hand_over(bench: Bench, size: int) -> Iterator[Workload]:
    """Put an array in a new storage; another process attaches, reads every page and answers; both close."""
    storages, array = bench.impl.SharedStorage, random_floats(bench, size)
    reader = bench.trial.process(_read_storages, bench.implementation, name="the reader")

    def step() -> float:
        array[0] += 1
        storage = _holding(storages, array, bench.trial.unique_name())
        reader.send(storage.name)
        total: float = reader.receive("the reader's sum")
        storage.close()
        return total

    yield Workload(step, lambda total: expect_equal(total, _one_of_each_page(array), "the reader's sum"))
    reader.send(None)
    reader.result()


@contextmanager
def _create(bench: Bench, size: int) -> Iterator[Workload]:
    """Create a storage, write to every page, and close it."""
    create = bench.impl.SharedStorage.create

    def step() -> float:
        storage = create(size, "float32", name=bench.trial.unique_name())
        storage.array[::_PER_PAGE] += 1
        total = _one_of_each_page(storage.array)
        storage.close()
        return total

    yield Workload(step, lambda total: expect_equal(total, size // _PER_PAGE, "the pages written"))


_STDLIB = "multiprocessing.shared_memory"

CASES = [
    *(
        Case(
            "storage.hand-over",
            _hand_over,
            {"size": size},
            [
                Baseline(_STDLIB, "peer", through("stdlib", _hand_over), 0.7 if size == _64_MIB else None),
                MEMORY_COPY,
            ],
            payload=4 * size,
            shared_bytes=4 * size + 2**20,
            contended=True,
        )
        for size in (2**14, 2**19, _64_MIB)
    ),
    *(
        Case(
            "storage.create",
            _create,
            {"size": size},
            [Baseline(_STDLIB, "peer", through("stdlib", _create), target)],
        )
        for size, target in ((2**10, 1.5), (2**12, None))
    ),
]
