"""Memory that has to level off."""

import gc
import itertools
from collections.abc import Callable
from functools import partial

import numpy as np
import psutil

from ...contracts.cached_op import CachedOp
from ...networks import Array
from .. import Trial, Violation, check, expect
from ._subject import Flags, Subject, flag_settings, under

_MIB = 1 << 20
_QUIET_GROWTH = 4 * _MIB
_MOST_GROWTH = 2048 * _MIB


def _resident_bytes() -> int:
    gc.collect()
    return int(psutil.Process().memory_info().rss)


def _expect_to_level_off(
    trial: Trial, step: Callable[[], object], batch: int, what: str, most: int = 10
) -> None:
    """A cache may take its time to fill, so one batch of steps that adds next to nothing is enough."""
    sizes: list[int] = []
    while len(sizes) <= most and (not sizes or sizes[-1] - sizes[0] < _MOST_GROWTH):
        for _ in trial.rounds(batch, batch):
            step()
        sizes.append(_resident_bytes())
        if len(sizes) > 1 and sizes[-1] - sizes[-2] < _QUIET_GROWTH:
            return
    seen = ", ".join(str(size // _MIB) for size in sizes)
    raise Violation(f"memory to level off over {what}", f"after every {batch} of them it stood at {seen} MiB")


def _keeping_settings(trial: Trial) -> list[Flags]:
    """A default run leaves out `static_alloc` alone, which keeps less than both flags do."""
    return flag_settings(trial)[:: 1 if trial.full else 2]


@check("cached_op.memory-is-bounded-over-sizes", "safety", deadline=240)
def memory_is_bounded_over_sizes(trial: Trial) -> None:
    """Memory levels off however many different image sizes an op sees. A cache may hold 12,000, or 2 GiB."""
    subject = Subject(trial, "tiny-convolution")
    sizes = trial.rng.permutation(list(itertools.product(range(16, 128), repeat=2)))
    for flags in _keeping_settings(trial):
        op = subject.build(flags)
        calls = (op(data=np.ones((1, 4, *size), np.float32)) for size in sizes)
        with under(flags):
            _expect_to_level_off(trial, calls.__next__, 200, "ever new image sizes", most=60)


@check("cached_op.memory-is-bounded-over-threads", "safety", deadline=240)
def memory_is_bounded_over_threads(trial: Trial) -> None:
    """Memory levels off however many short-lived threads call an op."""
    subject = Subject(trial, "tiny-convolution")
    image = subject.checkpoint.input(0, (1, 4, 112, 112))
    for flags in _keeping_settings(trial):
        step = partial(_call_on_a_new_thread, trial, subject.build(flags), image)
        with under(flags):
            _expect_to_level_off(trial, step, 50, "calls from ever new threads")


def _call_on_a_new_thread(trial: Trial, op: CachedOp, image: Array) -> None:
    trial.start("a new thread's call", op, data=image).result("a call to return")


@check("cached_op.dropped-ops-are-freed", "safety", deadline=240)
def dropped_ops_are_freed(trial: Trial) -> None:
    """Memory levels off however many ops are built, called and dropped."""
    subject = Subject(trial, "tiny-convolution")
    image = subject.checkpoint.input(0, (1, 4, 128, 128))

    def use_once(flags: Flags) -> None:
        subject.build(flags)(data=image)

    for flags in _keeping_settings(trial):
        with under(flags):
            _expect_to_level_off(trial, partial(use_once, flags), 30, "ops that are used once")


@check("cached_op.clones-share-parameters", "behaviour", needs=["clone"], deadline=120)
def clones_share_parameters(trial: Trial) -> None:
    """A clone holds no copy of its original's parameters."""
    subject = Subject(trial, "resnet-18")
    weights = sum(array.nbytes for array in subject.checkpoint.network.weights.values())
    op = subject.build()
    before = _resident_bytes()
    clones = [op.clone() for _ in range(8)]
    growth = _resident_bytes() - before
    expected = f"{len(clones)} clones to add far less than a copy each of {weights // _MIB} MiB of parameters"
    expect(growth < 3 * weights, expected, f"they added {growth // _MIB} MiB")
