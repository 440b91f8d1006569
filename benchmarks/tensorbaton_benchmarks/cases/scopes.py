"""Entering and leaving a scope."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from tensorbaton_conformance.checks import expect_equal

from ..case import Baseline, Bench, Case, Workload


def _entering(
    scope: Callable[[str], AbstractContextManager[object]],
    argument: str,
    read: Callable[[], object],
    inside: str,
) -> Workload:
    outside = read()

    def step() -> None:
        with scope(argument):
            pass

    def verify(_: None) -> None:
        expect_equal(read(), outside, "the scope after leaving it")
        with scope(argument):
            expect_equal(str(read()), inside, "the scope inside it")

    return Workload(step, verify)


@contextmanager
def _name(bench: Bench) -> Iterator[Workload]:
    yield _entering(bench.impl.name_scope, "layer", bench.impl.current_name_scope, "layer/")


@contextmanager
def _device(bench: Bench) -> Iterator[Workload]:
    yield _entering(bench.impl.device_scope, "cuda:1", bench.impl.current_device, "cuda:1")


@contextmanager
def _torch_device(bench: Bench) -> Iterator[Workload]:
    import torch

    yield _entering(torch.device, "meta", torch.get_default_device, "meta")


@contextmanager
def _nothing(bench: Bench) -> Iterator[Workload]:
    yield _entering(contextlib.nullcontext, "layer", str, "")


_TORCH = Baseline("torch.device", "peer", _torch_device)
_EMPTY = Baseline("an empty context manager", "limit", _nothing)

CASES = [
    Case("scopes.name", _name, baselines=[_TORCH.aiming(1.0), _EMPTY], needs=["names"], unit="scopes"),
    Case("scopes.device", _device, baselines=[_TORCH, _EMPTY], needs=["devices"], unit="scopes"),
]
