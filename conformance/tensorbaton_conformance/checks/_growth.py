"""Tells a leak of small objects from a cache."""

import gc
import sys
from collections.abc import Callable

from . import Trial, Violation

_FIRST_BATCH, _LAST_BATCH = 150, 40_000


def expect_no_growth(trial: Trial, step: Callable[[int], object], doing: str) -> None:
    """Repeat `step`, which is given a new number each time, until a batch leaves less than an object for every other.

    Each batch is twice the last, so a cache of up to 32,768 entries fills in time.
    """
    gc.freeze()  # so that a collection costs little
    done, batch = 0, _FIRST_BATCH
    while batch <= _LAST_BATCH:
        gc.collect()
        before = sys.getallocatedblocks()
        with trial.expecting(f"{doing}, again and again"):
            for number in range(done, done + batch):
                step(1000 + number)
                trial.advance()
        gc.collect()
        if (grown := sys.getallocatedblocks() - before) < batch / 2 and done:
            return
        done, batch = done + batch, 2 * batch
    raise Violation(
        f"memory to level off while {doing}",
        f"after {done} times, the last {batch // 2} left {grown} objects",
    )
