"""The cases that need a GPU. Their data starts and ends there, and a clock stops only when the device is idle."""

import functools
import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tensorbaton_conformance.checks import NotRun, expect_close, expect_equal
from tensorbaton_conformance.gpu import gpu_named
from tensorbaton_conformance.loading import load_implementation
from tensorbaton_conformance.networks.catalogue import BUILDERS

from ..case import Baseline, Bench, Case, Workload
from .cached_op import model_of
from .limits import random_floats
from .segments import UPSTREAM_SIZE, Averaging
from .torch_eager import eager

_BATCHES = 16
_PROBE_TURNS = 1_000_000


@contextmanager
def _round(bench: Bench, size: int, **_: object) -> Iterator[Workload]:
    gpu, work = gpu_named(bench.device), Averaging(bench, size)
    data, out = gpu.upload(work.data), gpu.upload(work.out)
    segment = bench.peer.group.add_segment(0, size)
    store, push, reduce = segment.store, segment.push, segment.reduce

    def step() -> None:
        store(data)
        push()
        reduce(out=out)

    def verify(_: None) -> None:
        work.verify(gpu.download(out))
        data[...] = gpu.upload(work.data)

    yield Workload(step, verify)
    segment.close()


@contextmanager
def _device_copies(bench: Bench, size: int, ranks: int, **_: object) -> Iterator[Workload]:
    """One process moves as many bytes as all the ranks do in a round, and waits once.

    A rank's store reads and writes the array, and its reduce reads every rank's and writes one.
    """
    gpu, values = gpu_named(bench.device), random_floats(bench, size * ranks * (ranks + 3) // 2)
    source, target, stream = gpu.upload(values), gpu.upload(np.zeros_like(values)), gpu.current_stream()

    def step() -> None:
        gpu.cupy.copyto(target, source)
        stream.synchronize()

    if bench.peer.rank:
        yield Workload(lambda: None, lambda _: None)
    else:
        yield Workload(step, lambda _: expect_equal(gpu.download(target), values, "the copy"))


@contextmanager
def _copies_on_each_rank(bench: Bench, size: int, ranks: int, **_: object) -> Iterator[Workload]:
    """Each rank moves its own share of those bytes, so ranks on one GPU also pay for taking turns on it."""
    gpu, values = gpu_named(bench.device), random_floats(bench, size * (ranks + 3) // 2)
    source, target, stream = gpu.upload(values), gpu.upload(np.zeros_like(values)), gpu.current_stream()

    def step() -> None:
        for part in (slice(size), slice(size, None)):
            gpu.cupy.copyto(target[part], source[part])
            stream.synchronize()

    yield Workload(step, lambda _: expect_equal(gpu.download(target), values, "the copy"))


class _Pipeline:
    """Each batch is uploaded and then computed on, for twice as long as an upload takes."""

    def __init__(self, bench: Bench, size: int, turns: int) -> None:
        self._turns = turns
        self.gpu = gpu_named(bench.device)
        self.values = random_floats(bench, size)
        self.staged = load_implementation(bench.implementation).StagingMap(["float32"], device=bench.device)
        self._keys = itertools.count()
        self._stream = self.gpu.current_stream()

    def seconds(self, work: Any) -> float:
        times = []
        for _ in range(9):
            began = time.perf_counter()
            work()
            self._stream.synchronize()
            times.append(time.perf_counter() - began)
        return float(np.median(times))

    def put(self) -> None:
        self.staged.put(next(self._keys), [self.values])

    def upload(self) -> Any:
        self.put()
        return self.staged.get()[1][0]

    def compute(self, meanwhile: Any = lambda: None) -> Any:
        """Waits for the result, as a training step that reads its loss does."""
        result = self.gpu.busy(self._turns)
        meanwhile()
        self._stream.synchronize()
        return result

    def verify(self, batch: Any) -> None:
        expect_equal(self.gpu.download(batch), self.values, "the last batch")


@functools.cache
def _turns(bench: Bench, size: int) -> int:
    """Found once, because the case and its rivals have to compute for equally long."""
    probe = _Pipeline(bench, size, _PROBE_TURNS)
    return round(2 * _PROBE_TURNS * probe.seconds(probe.upload) / probe.seconds(probe.compute))


def _pipeline(bench: Bench, size: int) -> _Pipeline:
    return _Pipeline(bench, size, _turns(bench, size))


@contextmanager
def _overlapped(bench: Bench, size: int) -> Iterator[Workload]:
    line = _pipeline(bench, size)
    line.put()

    def step() -> Any:
        for _ in range(_BATCHES):
            batch = line.staged.get()[1][0]
            line.compute(meanwhile=line.put)
        return batch

    yield Workload(step, line.verify, operations=_BATCHES)


@contextmanager
def _compute_alone(bench: Bench, size: int) -> Iterator[Workload]:
    line = _pipeline(bench, size)
    yield Workload(line.compute, lambda x: expect_close(line.gpu.download(x), [2.0], "the kernel's result"))


@contextmanager
def _one_after_another(bench: Bench, size: int) -> Iterator[Workload]:
    line = _pipeline(bench, size)

    def step() -> Any:
        batch = line.upload()
        line.compute()
        return batch

    yield Workload(step, line.verify)


@contextmanager
def _call(bench: Bench, network: str) -> Iterator[Workload]:
    model = model_of(bench, network)
    op = bench.impl.CachedOp(*model.paths, static_alloc=True, static_shape=True)
    yield Workload(
        functools.partial(op, data=gpu_named(bench.device).upload(model.images[0])),
        functools.partial(model.verify, 0),
    )


@contextmanager
def _torch_call(bench: Bench, network: str) -> Iterator[Workload]:
    import torch

    if not torch.cuda.is_available():
        raise NotRun("this PyTorch has no CUDA")
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    model = model_of(bench, network)
    forward, image = (
        eager(BUILDERS[network](0), bench.device),
        torch.tensor(model.images[0], device=bench.device),
    )

    def step() -> Any:
        outputs = forward(image)
        torch.cuda.synchronize(bench.device)
        return outputs

    yield Workload(step, lambda outputs: model.verify(0, [output.cpu().numpy() for output in outputs]))


CASES = [
    Case(
        "segments.gpu-round",
        _round,
        {"size": UPSTREAM_SIZE, "ranks": 2, "transport": "shm"},
        [
            Baseline("device copies of as many bytes", "limit", _device_copies, 1.5),
            Baseline("those copies, shared among the ranks", "limit", _copies_on_each_rank),
        ],
        payload=4 * UPSTREAM_SIZE,
        contended=True,
        gpu=True,
    ),
    Case(
        "staging.gpu-overlap",
        _overlapped,
        {"size": 2**22},
        # With a tenth of the upload showing, a batch takes 2.1 uploads where computing alone takes 2.
        [
            Baseline("compute alone", "limit", _compute_alone, 1.05),
            Baseline("upload, then compute", "peer", _one_after_another, own=True),
        ],
        unit="batches",
        gpu=True,
    ),
    Case(
        "cached_op.gpu-call",
        _call,
        {"network": "resnet-50"},
        [Baseline("PyTorch eager", "peer", _torch_call, 0.5)],
        needs=["static"],
        unit="images",
        gpu=True,
    ),
]
