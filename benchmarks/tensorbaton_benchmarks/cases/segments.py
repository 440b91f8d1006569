"""One round of averaging over all ranks: topology `all`, `avg_all`, `notify_ack`. `size` counts float32 elements."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbaton_conformance.checks import NotRun, expect, expect_close
from tensorbaton_conformance.loading import load_on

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


@contextmanager
def _exchange(bench: Bench, size: int, **_: object) -> Iterator[Workload]:
    work = Averaging(bench, size)
    with _segment(bench, size) as segment:
        yield Workload(partial(segment.exchange, work.data, work.out), lambda result: work.verify(result[2]))


@contextmanager
def _gradients(bench: Bench, size: int, **_: object) -> Iterator[Workload]:
    """A list of 62 arrays of very unequal sizes, as a ResNet-18 has, is averaged in place."""
    work = Averaging(bench, size)
    arrays = np.split(work.out, np.geomspace(64, size, 62).astype(int)[:-1])
    with _segment(bench, size) as segment:
        step = partial(segment.exchange, arrays, arrays)
        yield Workload(step, lambda _: work.verify(work.out), prepare=partial(np.copyto, work.out, work.data))


@contextmanager
def _gloo(bench: Bench, size: int, **_: object) -> Iterator[Workload]:
    """On gradients that lie in one bucket already, which spares it the copies that DDP makes."""
    import torch

    work, peer = Averaging(bench, size), bench.peer
    name = peer.gather(bench.trial.unique_name())[0]
    gloo, bucket = (
        load_on("torch", "cpu").Group.join(name, peer.rank, peer.size).gloo,
        torch.from_numpy(work.out),
    )

    def step() -> None:
        gloo.allreduce([bucket.div_(peer.size)]).wait()

    yield Workload(step, lambda _: work.verify(work.out), prepare=partial(np.copyto, work.out, work.data))


def _barrier(barrier_of: Callable[[Any], Any], bench: Bench, **_: object) -> Any:
    barrier, gather = barrier_of(bench.peer), bench.peer.gather

    def verify(_: object) -> None:
        came = time.monotonic()
        barrier()
        went = time.monotonic()
        if len(set(gather(socket.gethostname()))) == 1:  # hosts have clocks of their own
            expect(max(gather(came)) <= went, "no rank to leave before the last has come", "one did")

    return nullcontext(Workload(barrier, verify))


def _mpi_barrier(peer: Any) -> Any:
    if peer.comm is None:
        raise NotRun("it needs MPI")
    return peer.comm.Barrier


def _case(name: str, size: int, ranks: int, transport: str, target: float | None, full: bool) -> Case:
    across = 1.1 if (name, size, ranks) == ("round", UPSTREAM_SIZE, 2) else None
    peer = Baseline("Allreduce", "peer", _allreduce, target, across)
    peer = Baseline("gloo", "peer", _gloo, target) if name == "gradients" else peer
    return Case(
        f"segments.{name}",
        {"round": _round, "in-place": _in_place, "exchange": _exchange, "gradients": _gradients}[name],
        {"size": size, "ranks": ranks, "transport": transport},
        [peer, MEMORY_COPY],
        needs=["exchange"] if name in ("exchange", "gradients") else [],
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
CASES += [
    _case("exchange", size, ranks, "shm", target, full=(size, ranks) != (1000, 2))
    for ranks, target, sizes in (
        (2, 1.5, (10, 1000)),
        (2, 0.9, (16_000, 128_000, 1_000_000)),
        (2, 0.6, (UPSTREAM_SIZE, 25_000_000)),
        (4, 2.5, (10, 1000, 16_000, 128_000)),
    )
    for size in sizes
]
CASES += [_case("gradients", size, 2, "shm", 0.6, full=True) for size in (100_000, 11_700_000)]
CASES.append(
    Case(
        "segments.barrier",
        partial(_barrier, lambda peer: peer.group.barrier),
        {"ranks": 2, "transport": "shm"},
        [Baseline("MPI_Barrier", "peer", partial(_barrier, _mpi_barrier), 10)],
        contended=True,
    )
)
