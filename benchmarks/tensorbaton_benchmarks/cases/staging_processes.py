"""Producer processes feed one consumer, which reads every page. `size` counts float32 elements."""

import contextlib
import ctypes
import mmap
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tensorbaton_conformance.checks import Link, NotRun, Trial, expect_equal

from ..case import Baseline, Bench, Case, Workload, through
from .limits import MEMORY_COPY

_CAPACITY = 8
_PER_PAGE = mmap.PAGESIZE // 4
_STEP_BYTES = 2**27
_MOST_IN_A_STEP = 1024
_4_MIB = 2**20

Floats = NDArray[np.float32]


class _Channel(Protocol):
    def put(self, key: int, array: Floats) -> None: ...

    def fill(self, key: int, array: Floats) -> None:
        """Make an array of ones like this one, in place if it can, and put it."""

    def read(self) -> float:
        """Get an array, and sum an element of each page."""


def _one_of_each_page(array: Floats) -> float:
    return float(np.add.reduce(array[::_PER_PAGE]))


class _Map:
    def __init__(self, bench: Bench, size: int) -> None:
        self._map = bench.impl.StagingMap(["float32"], capacity=_CAPACITY, shared=True)

    def put(self, key: int, array: Floats) -> None:
        self._map.put(key, [array])

    def fill(self, key: int, array: Floats) -> None:
        if not hasattr(self._map, "putting"):
            raise NotRun("the map has no putting()")
        with self._map.putting(key, [array.shape]) as (blank,):
            blank.fill(1)

    def read(self) -> float:
        return _one_of_each_page(self._map.get()[1][0])


class _Dejaq:
    """Its callback is given a view of the ring, which it must not keep."""

    def __init__(self, bench: Bench, size: int) -> None:
        import dejaq

        self._queue = dejaq.DejaQueue(_CAPACITY * (4 * size + 1024), name=bench.trial.unique_name())

    def put(self, key: int, array: Floats) -> None:
        self._queue.put(array)

    def fill(self, key: int, array: Floats) -> None:
        array.fill(1)
        self._queue.put(array)

    def read(self) -> float:
        return float(self._queue.get(callback=_one_of_each_page))


class _Iceoryx:
    """Set to lose nothing. It has no wait for a sample, so the reader polls."""

    def __init__(self, bench: Bench, size: int) -> None:
        import iceoryx2

        self._library, self._name, self._size = iceoryx2, bench.trial.unique_name(), size
        self._folder = str(bench.trial.folder)
        self._port: Any = None

    def _service(self) -> Any:
        """Each process opens its own."""
        library = self._library
        library.set_log_level(library.LogLevel.Error)
        config = library.config.default()
        config.global_cfg.root_path = library.Path.new(self._folder)
        config.global_cfg.prefix = library.FileName.new(self._name)
        self._node = library.NodeBuilder.new().config(config).create(library.ServiceType.Ipc)
        builder = self._node.service_builder(library.ServiceName.new("arrays"))
        builder = builder.publish_subscribe(library.Slice[ctypes.c_float]).enable_safe_overflow(False)
        return (
            builder.subscriber_max_buffer_size(_CAPACITY)
            .max_publishers(4)
            .max_subscribers(1)
            .open_or_create()
        )

    def _floats(self, sample: Any) -> Floats:
        memory = (ctypes.c_float * self._size).from_address(sample.payload_ptr)
        return np.frombuffer(memoryview(memory), np.float32)

    def _send(self, write: Callable[[Floats], object]) -> None:
        self._port = (
            self._port or self._service().publisher_builder().initial_max_slice_len(self._size).create()
        )
        sample = self._port.loan_slice_uninit(self._size)
        write(self._floats(sample))
        sample.assume_init().send()

    def put(self, key: int, array: Floats) -> None:
        self._send(lambda loan: np.copyto(loan, array))

    def fill(self, key: int, array: Floats) -> None:
        self._send(lambda loan: loan.fill(1))

    def subscribe(self) -> None:
        self._port = self._service().subscriber_builder().create()

    def read(self) -> float:
        while (sample := self._port.receive()) is None:
            os.sched_yield()
        return _one_of_each_page(self._floats(sample))


def _produce(trial: Trial, link: Link, send: Callable[[int, Floats], None], size: int, keys: range) -> None:
    array = np.ones(size, np.float32)
    while link.receive():
        for key in keys:
            send(key, array)


@contextmanager
def _flow(
    kind: Callable[[Bench, int], _Channel], way: str, bench: Bench, size: int, producers: int
) -> Iterator[Workload]:
    channel, count = kind(bench, size), max(16, min(_STEP_BYTES // (4 * size), _MOST_IN_A_STEP))
    with contextlib.ExitStack() as stack:
        processes = []
        for first in range(producers):
            keys = range(first, count, producers)
            processes.append(bench.trial.process(_produce, getattr(channel, way), size, keys, method="fork"))
            stack.callback(processes[-1].kill)
        if isinstance(channel, _Iceoryx):
            channel.subscribe()

        def step() -> float:
            for process in processes:
                process.send(True)
            return sum(channel.read() for _ in range(count))

        pages = count * -(-size // _PER_PAGE)
        yield Workload(step, lambda total: expect_equal(total, pages, "the pages read"), operations=count)


def _case(name: str, size: int, producers: int) -> Case:
    way, alone = "fill" if name == "putting" else "put", producers == 1
    ours = partial(_flow, _Map, way)
    if size == _4_MIB:
        target = (0.5 if way == "fill" else 0.8) if alone else None
        peers = [
            Baseline("iceoryx2", "peer", partial(_flow, _Iceoryx, way), target),
            Baseline("dejaq with views", "peer", partial(_flow, _Dejaq, way), target),
        ]
    elif size < _PER_PAGE:
        peers = [
            Baseline(
                "multiprocessing.Queue", "peer", through("multiprocessing-queue", ours), 1 if alone else None
            )
        ]
    else:
        peers = [
            Baseline("torch.multiprocessing.Queue", "peer", through("torch", ours), 0.2 if alone else None)
        ]
    return Case(
        f"staging.{name}",
        ours,
        {"size": size, "producers": producers},
        [*peers, MEMORY_COPY],
        needs=["processes"],
        payload=4 * size,
        shared_bytes=5 * size * (_CAPACITY + producers + 2) + 2**22,
        contended=True,
        full=not alone or size >= _4_MIB,
    )


CASES = [
    _case(name, size, producers)
    for name, size in (
        *(("processes", size) for size in (256, 150_000, _4_MIB, 5_000_000)),
        ("putting", _4_MIB),
    )
    for producers in (1, 2, 4)
]
