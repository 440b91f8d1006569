"""One round of averaging over all ranks: topology `all`, `avg_all`, `notify_ack`. `size` counts float32 elements."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbaton_conformance.checks import NotRun, expect_close

from ..case import Baseline, Bench, Case, Workload
from .limits import MEMORY_COPY

UPSTREAM_SIZE = 8_388_700


class Averaging:
    """This rank's data, the place for the result, and the check of it."""

    def __init__(self, bench: Bench, size: int) -> None:
        self._bench = bench
        self._size = size
        self._level = 0
        self.data = self._data_of(bench.peer.rank)
        self.out = np.empty_like(self.data)

    def _data_of(self, rank: int) -> NDArray[np.float32]:
        return np.random.default_rng([self._bench.trial.seed, rank]).random(self._size, np.float32)

    def verify(self, result: Any) -> None:
        ranks = self._bench.peer.size
        expect_close(result, sum(map(self._data_of, range(ranks))) / ranks + self._level, "the average")
        self._level += 1  # so that a stale result cannot pass next time
        self.data += 1


@contextmanager
def _segment(bench: Bench, size: int) -> Iterator[Any]:
    segment = bench.peer.group.add_segment(0, size)
    yield segment
    if hasattr(segment, "close"):
        segment.close()


def _reducer(segment: Any, out: NDArray[np.float32]) -> Callable[[], Any]:
    reduce = segment.reduce
    return (lambda: reduce(out=out)) if "out" in signature(reduce).parameters else reduce


@contextmanager
def _round(bench: Bench, size: int, **_: object) -> Iterator[Workload]:
    work = Averaging(bench, size)
    with _segment(bench, size) as segment:
        store, push, reduce, data = segment.store, segment.push, _reducer(segment, work.out), work.data

        def step() -> Any:
            store(data)
            push()
            return reduce()

        yield Workload(step, lambda result: work.verify(result[2]))


@contextmanager
def _in_place(bench: Bench, size: int, **_: object) -> Iterator[Workload]:
    """The data is written through `storing()`; that fill is not timed."""
    work = Averaging(bench, size)
    with _segment(bench, size) as segment:
        if not hasattr(segment, "storing"):
            raise NotRun("segments have no storing()")
        reduce = _reducer(segment, work.out)

        def fill() -> None:
            with segment.storing() as buffer:
                buffer[...] = work.data

        def step() -> Any:
            segment.push()
            return reduce()

        yield Workload(step, lambda result: work.verify(result[2]), prepare=fill)


@contextmanager
def _allreduce(bench: Bench, size: int, ranks: int, **_: object) -> Iterator[Workload]:
    if bench.peer.comm is None:
        raise NotRun("it needs MPI")
    work = Averaging(bench, size)
    allreduce, data, out, divisor = bench.peer.comm.Allreduce, work.data, work.out, np.float32(ranks)

    def step() -> Any:
        allreduce(data, out)
        return np.divide(out, divisor, out=out)

    yield Workload(step, work.verify)


def _case(name: str, size: int, ranks: int, transport: str, target: float | None, full: bool) -> Case:
    across = 1.1 if (name, size, ranks) == ("round", UPSTREAM_SIZE, 2) else None
    return Case(
        f"segments.{name}",
        _round if name == "round" else _in_place,
        {"size": size, "ranks": ranks, "transport": transport},
        [Baseline("Allreduce", "peer", _allreduce, target, across), MEMORY_COPY],
        payload=4 * size,
        shared_bytes=4 * size * (ranks + 1) + 2**20,
        contended=True,
        full=full,
    )


CASES = [
    _case(name, size, ranks, transport, target, full)
    for transport in ("shm", "mpi")
    for name, size, ranks, target, full in (
        ("round", 1000, 2, 4.0, False),
        ("round", 1000, 4, None, True),
        ("round", 2**18, 2, None, False),
        ("round", 2**18, 4, None, False),
        ("round", 2**18, 8, None, True),
        ("round", UPSTREAM_SIZE, 2, 0.55, False),
        ("round", UPSTREAM_SIZE, 4, 0.55, True),
        ("in-place", UPSTREAM_SIZE, 2, 0.35, True),
        ("in-place", UPSTREAM_SIZE, 4, 0.35, True),
    )
]
