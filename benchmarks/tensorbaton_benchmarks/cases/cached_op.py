"""Cached ops: batch 1 at 224x224 for the ResNets, and one BLAS thread per caller unless a case says not."""

import functools
import pickle
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from tensorbaton_conformance import networks
from tensorbaton_conformance.checks import Link, Trial, expect, expect_close
from tensorbaton_conformance.gpu import on_cpu

from ..case import Baseline, Bench, Case, Workload, through, varied
from .limits import random_floats
from .threads import side_by_side

_FLAGS = {
    "none": {},
    "static_alloc": {"static_alloc": True},
    "static_shape": {"static_alloc": True, "static_shape": True},
}
_IMAGES = 2
_CALLS = 3
_SGEMM_SIDE = 768


@dataclass(frozen=True)
class _Model:
    paths: tuple[str, str]
    images: list[networks.Array]
    outputs: list[list[networks.Array]]
    multiply_adds: int

    def verify(self, image: int, outputs: list[networks.Array]) -> None:
        error = networks.error(outputs, self.outputs[image % _IMAGES])
        expect(
            error <= networks.TOLERANCE, "the oracle's outputs", f"they are off by {error:.2g} of the largest"
        )


def model_of(bench: Bench, network: str) -> _Model:
    """Writing a ResNet and asking the oracle takes longer than timing it, so it is done once in a run."""
    path = bench.cache / f"{network}.pickle"
    if not path.exists():
        checkpoint = networks.write(network, bench.cache)
        images = [checkpoint.input(number) for number in range(_IMAGES)]
        outputs = [checkpoint.evaluate(data=image) for image in images]
        model = _Model(
            (checkpoint.symbol_path, checkpoint.params_path), images, outputs, checkpoint.multiply_adds()
        )
        path.write_bytes(pickle.dumps(model))
    loaded: _Model = pickle.loads(path.read_bytes())
    return loaded


def _blas_threads(bench: Bench, limit: int | None) -> AbstractContextManager[object]:
    if not on_cpu(bench.device):
        return nullcontext()
    limits: AbstractContextManager[object] = threadpool_limits(limit)
    return limits


@contextmanager
def _call(bench: Bench, network: str) -> Iterator[Workload]:
    model = model_of(bench, network)
    op = bench.impl.CachedOp(*model.paths)
    with _blas_threads(bench, 1):
        yield Workload(functools.partial(op, data=model.images[0]), functools.partial(model.verify, 0))


@contextmanager
def _sgemm(bench: Bench, network: str) -> Iterator[Workload]:
    """As many multiply-adds as the network's definition has, at the rate of one large matrix product."""
    left, right = random_floats(bench, 2 * _SGEMM_SIDE**2).reshape(2, _SGEMM_SIDE, _SGEMM_SIDE)
    product = np.empty_like(left)
    row = left[0].astype(np.float64) @ right
    with _blas_threads(bench, 1):
        yield Workload(
            lambda: np.matmul(left, right, out=product),
            lambda _: expect_close(product[0], row, "the product's first row"),
            operations=_SGEMM_SIDE**3 / model_of(bench, network).multiply_adds,
        )


@contextmanager
def _callers(bench: Bench, threads: int, flags: str = "none", blas: str = "one") -> Iterator[Workload]:
    """That many threads call one ResNet-18; the time is per image."""
    model = model_of(bench, "resnet-18")
    op = bench.impl.CachedOp(*model.paths, **_FLAGS[flags])
    calls = _CALLS if threads <= 2 else 1

    def caller(number: int) -> list[list[networks.Array]]:
        return [op(data=model.images[number % _IMAGES]) for _ in range(calls)]

    def verify(callers: list[list[list[networks.Array]]]) -> None:
        for number, results in enumerate(callers):
            for outputs in results:
                model.verify(number, outputs)

    functions = [functools.partial(caller, number) for number in range(threads)]
    with _blas_threads(bench, 1 if blas == "one" else None), side_by_side(functions) as step:
        yield Workload(step, verify, operations=threads * calls)


def _serve_calls(trial: Trial, link: Link, bench: Bench, flags: str) -> None:
    model = model_of(bench, "resnet-18")
    op = bench.impl.CachedOp(*model.paths, **_FLAGS[flags])
    with _blas_threads(bench, 1):
        while calls := link.receive():
            link.send([op(data=model.images[0]) for _ in range(calls)])


@contextmanager
def _processes(bench: Bench, threads: int, flags: str) -> Iterator[Workload]:
    """Callers that share nothing show how far the machine scales: its cores may share their arithmetic units."""
    model = model_of(bench, "resnet-18")
    callers = [bench.trial.process(_serve_calls, bench, flags, fresh=True) for _ in range(threads)]

    def step() -> list[list[networks.Array]]:
        for caller in callers:
            caller.send(_CALLS)
        return [outputs for caller in callers for outputs in caller.receive("its outputs")]

    def verify(results: list[list[networks.Array]]) -> None:
        for outputs in results:
            model.verify(0, outputs)

    yield Workload(step, verify, operations=threads * _CALLS)
    for caller in callers:
        caller.send(0)
        caller.result()


def _beside(mxnet_target: float) -> list[Baseline]:
    return [
        Baseline("MXNet", "peer", through("mxnet", _call), mxnet_target),
        Baseline("ONNX Runtime", "peer", through("onnxruntime", _call)),
        Baseline("sgemm", "limit", _sgemm),
    ]


_ALONE = Baseline("itself with one caller", "peer", varied(_callers, threads=1), own=True)

CASES = [
    Case("cached_op.call", _call, {"network": "tiny-convolution"}, _beside(0.5)),
    Case("cached_op.call", _call, {"network": "resnet-18"}, _beside(0.85), unit="images"),
    Case("cached_op.call", _call, {"network": "resnet-50"}, _beside(0.95), unit="images", full=True),
    *(
        Case(
            "cached_op.callers",
            _callers,
            {"threads": 2, "flags": flags},
            [_ALONE.aiming(1 / 1.8), Baseline("as many processes", "limit", _processes)],
            needs=["static"] if _FLAGS[flags] else [],
            unit="images",
            contended=True,
            full=flags != "none",
        )
        for flags in _FLAGS
    ),
    *(
        Case(
            "cached_op.callers",
            _callers,
            {"threads": threads, "blas": "default"},
            [_ALONE.aiming(1.0 if threads == 20 else None)],
            unit="images",
            contended=True,
            full=True,
        )
        for threads in (2, 4, 20)
    ),
]
