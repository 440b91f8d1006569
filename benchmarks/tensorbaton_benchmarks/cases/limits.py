"""The least that moving memory can cost."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from tensorbaton_conformance.checks import expect_equal

from ..case import Baseline, Bench, Workload


def random_floats(bench: Bench, size: int) -> NDArray[np.float32]:
    return bench.trial.rng.random(size, np.float32)


@contextmanager
def _copy(bench: Bench, size: int, **_: object) -> Iterator[Workload]:
    source = random_floats(bench, size)
    target = np.empty_like(source)
    yield Workload(lambda: np.copyto(target, source), lambda _: expect_equal(target, source, "the copy"))


MEMORY_COPY = Baseline("memory copy", "limit", _copy)
