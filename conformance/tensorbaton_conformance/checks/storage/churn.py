"""Processes that create, attach and close one name as fast as they can."""

import gc
import itertools
import mmap
import os
import time
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Deadline, Link, Trial, check, expect, expect_equal
from .._private_folder import use_private_folder
from ._steps import (
    attempt,
    contents,
    create,
    expect_gone,
    sweep_if_claimed,
)

_CHURNERS = 4
_CHURNED_SIZE = 1000


def _hold_once(trial: Trial, name: str, slot: int, stamp: int) -> bool:
    """Attach or create, and prove that the name leads to this very memory. False if both were refused."""
    storage = attempt(trial.impl.SharedStorage.attach, name, "int64")
    if storage is None and (storage := attempt(create, trial, _CHURNED_SIZE, "int64", name)) is None:
        return False
    expect_equal(storage.array.shape, (_CHURNED_SIZE,), "the shape of the storage")
    storage.array[slot] = stamp
    found = attempt(contents, trial, name, "int64")
    expect(found is not None, "the name to last while it is held", "a second attach was refused")
    expect(found[slot] == stamp, "the name to lead to the memory that is held", "it led to another storage")
    storage.close()
    return True


def _churn_until_told(trial: Trial, link: Link, name: str, slot: int, holds: NDArray[Any]) -> None:
    for stamp in itertools.count(os.getpid() << 32):
        if link.connection.poll():
            break
        if _hold_once(trial, name, slot, stamp):
            holds[slot] += 1
        else:
            sweep_if_claimed(trial)  # a killed process may have left the name unusable
    gc.collect()


def _churn(trial: Trial, wanted: int, kills: int) -> None:
    use_private_folder(trial)
    name, holds = trial.unique_name(), np.frombuffer(mmap.mmap(-1, 8 * _CHURNERS), "int64")
    start = partial(trial.process, _churn_until_told, name, name="a churning process")
    workers = [start(slot, holds) for slot in range(_CHURNERS)]
    marks = np.sort(trial.rng.integers(1, wanted, kills))

    def run_until(mark: int) -> None:
        before, stalled = 0, Deadline(trial.patience)
        while (total := int(holds.sum())) < mark:
            for worker in workers:
                if worker.connection.poll():
                    worker.result("the churn to go on")
            if total > before:
                trial.advance()
                before, stalled = total, Deadline(trial.patience)
            expect(not stalled.expired(), "the name to stay usable", "every attach and create was refused")
            time.sleep(0.001)

    for mark in marks:
        run_until(int(mark))
        slot = int(trial.rng.integers(_CHURNERS))
        if workers[slot].connection.poll():
            workers[slot].result("the churn to go on")
        workers[slot].kill()
        workers[slot] = start(slot, holds)
        sweep_if_claimed(trial)
    run_until(wanted)
    for worker in workers:
        worker.send()
    for worker in workers:
        worker.result("the churn to end")
    sweep_if_claimed(trial)
    expect_gone(trial, name, "once every process has closed or been swept up")


@check("storage.churn-never-loses-name", "safety", needs=["auto_remove"])
def churn_never_loses_name(trial: Trial) -> None:
    """While processes create, attach and close one name, it leads to the memory that each holds, then goes."""
    _churn(trial, 20_000 if trial.full else 1000, kills=0)


@check("storage.churn-survives-kills", "safety", needs=["auto_remove", "sweep"])
def churn_survives_kills(trial: Trial) -> None:
    """While processes that churn one name are killed at random, no holder loses it, and a sweep clears it.

    A full run has 100,000 holds and 200 kills.
    """
    _churn(trial, *((100_000, 200) if trial.full else (1000, 10)))
