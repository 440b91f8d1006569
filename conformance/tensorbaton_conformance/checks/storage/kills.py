"""Holders that are killed, and what clears up after them."""

import gc
import itertools
import mmap
import os
import time
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbaton._deadline import Deadline

from .. import SHARED_MEMORY, Link, Trial, Violation, check, expect, expect_equal, shown
from ._private_folder import use_private_folder
from ._steps import (
    Holder,
    attach_and_hold,
    attempt,
    close_all,
    contents,
    create,
    create_and_hold,
    expect_gone,
    expect_kept,
    filled,
    random_values,
    sweep_if_claimed,
)

_CHURNERS = 4
_CHURNED_SIZE = 1000


@check("storage.killed-creator-keeps-name", "safety", needs=["auto_remove"])
def killed_creator_keeps_name(trial: Trial) -> None:
    """The name lasts while an attacher holds it, though its creator was killed."""
    use_private_folder(trial)
    creator, values = Holder(trial), random_values(trial)
    storage = trial.impl.SharedStorage.attach(creator.do(create_and_hold, values), "float32")
    creator.end(killed=True)
    sweep_if_claimed(trial)
    expect_kept(trial, storage.name, values, "while an attacher holds it")


@check("storage.sweep-removes-orphans", "safety", needs=["sweep"])
def sweep_removes_orphans(trial: Trial) -> None:
    """A sweep leaves nothing of a storage whose holders were all killed."""
    use_private_folder(trial)
    creator, attacher = Holder(trial), Holder(trial)
    names = [creator.do(create_and_hold, random_values(trial), name) for name in ("", None)]
    attacher.do(attach_and_hold, names[0])
    creator.kill_with_helpers()
    attacher.kill_with_helpers()
    trial.impl.sweep()
    for name in names:
        expect_gone(trial, name, "after a sweep")


@check("storage.sweep-returns-names", "behaviour", needs=["sweep"])
def sweep_returns_names(trial: Trial) -> None:
    """A sweep returns the names that it removed, and no others."""
    use_private_folder(trial)
    for _ in range(10):  # in a folder that is not private, another program's sweep may come first
        holder = Holder(trial)
        live = create(trial, 5)
        name = holder.do(create_and_hold, random_values(trial))
        holder.kill_with_helpers()
        swept = list(trial.impl.sweep())
        expect(live.name not in swept, "no live storage among the names", shown(swept))
        if name in swept:
            return
    raise Violation(f"the names to include {name!r}", shown(swept))


@check("storage.sweep-spares-the-living", "safety", needs=["sweep"])
def sweep_spares_the_living(trial: Trial) -> None:
    """A sweep spares storages that this process or another still holds, however old they are."""
    use_private_folder(trial)
    other, values = Holder(trial), random_values(trial)
    ours = filled(trial, values)
    names = [ours.name, *(other.do(create_and_hold, values, name) for name in ("", None))]
    if trial.claims("raw_file"):
        os.utime(ours.path, (0, 0))
    trial.impl.sweep()
    for name in names:
        expect_kept(trial, name, values, "through a sweep, while its creator holds it")


@check("storage.sweep-spares-foreign-files", "safety", needs=["sweep"])
def sweep_spares_foreign_files(trial: Trial) -> None:
    """A sweep touches no file, link, pipe or folder that is not one of the implementation's storages."""
    use_private_folder(trial)
    file, empty, link, pipe, folder = (SHARED_MEMORY / trial.unique_name() for _ in range(5))
    file.touch(0o600)
    file.write_bytes(b"somebody else's")
    empty.touch(0o644)
    link.symlink_to(file)
    os.mkfifo(pipe)
    folder.mkdir(0o1700)
    with trial.expecting("the sweep to pass over other programs' files"):
        trial.impl.sweep()
    missing = [path.name for path in (file, empty, link, pipe, folder) if not os.path.lexists(path)]
    expect_equal(missing, [], "the foreign files that were removed")
    expect_equal(file.read_bytes(), b"somebody else's", "the foreign file's contents")


@check("storage.orphans-go-unasked", "safety", needs=["self_cleaning"])
def orphans_go_unasked(trial: Trial) -> None:
    """What a killed job left is gone, with no call to `sweep`, once another process has created a storage."""
    use_private_folder(trial)
    killed, later = Holder(trial), Holder(trial, fresh=True)
    name = killed.do(create_and_hold, random_values(trial))
    killed.kill_with_helpers()
    later.do(create_and_hold, random_values(trial))
    later.do(close_all)
    expect_gone(trial, name, "of the killed job", patience_share=0.1)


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


@check("storage.churn-never-loses-name", "safety", needs=["auto_remove"])
def churn_never_loses_name(trial: Trial) -> None:
    """While threads create, attach and close one name, it leads to the memory that each holds, then goes."""
    name = trial.unique_name()

    def churn(slot: int) -> int:
        return sum(_hold_once(trial, name, slot, stamp + 1) for stamp in trial.rounds(60, 3000, seconds=1))

    for threads in (2, 3):  # with few, the name is often down to its last holder
        with trial.jitter(chance=0.15, longest=0.0005):
            holds = trial.together([partial(churn, slot) for slot in range(threads)], "the churn to finish")
        expect(sum(holds), "some attach or create to succeed", "all were refused")
        expect_gone(trial, name, "once every thread has closed")


def _churn_until_told(trial: Trial, link: Link, name: str, slot: int, holds: NDArray[Any]) -> None:
    for stamp in itertools.count(os.getpid() << 32):
        if link.connection.poll():
            break
        if _hold_once(trial, name, slot, stamp):
            holds[slot] += 1
        else:
            trial.impl.sweep()  # a killed process may have left the name unusable
    gc.collect()


@check("storage.churn-survives-kills", "safety", needs=["auto_remove", "sweep"])
def churn_survives_kills(trial: Trial) -> None:
    """While processes that churn one name are killed at random, no holder loses it, and a sweep clears it.

    A full run has 100,000 holds and 200 kills.
    """
    use_private_folder(trial)
    wanted, kills = (100_000, 200) if trial.full else (2000, 10)
    name, holds = trial.unique_name(), np.frombuffer(mmap.mmap(-1, 8 * _CHURNERS), "int64")
    start = partial(trial.process, _churn_until_told, name, name="a churning process")
    workers = [start(slot, holds) for slot in range(_CHURNERS)]
    marks = np.sort(trial.rng.integers(1, wanted, kills))
    enough = Deadline(None if trial.full else 2)

    def run_until(mark: int) -> None:
        before, stalled = 0, Deadline(trial.patience)
        while (total := int(holds.sum())) < mark and not (total and enough.expired()):
            for worker in workers:
                if worker.connection.poll():
                    worker.result("the churn to go on")
            if total > before:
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
        trial.impl.sweep()
    run_until(wanted)
    for worker in workers:
        worker.send()
    for worker in workers:
        worker.result("the churn to end")
    trial.impl.sweep()
    expect_gone(trial, name, "after the last sweep")
