"""Holders that are killed, and what clears up after them."""

import itertools
import os
import time
from typing import Any

from ... import scheduling
from ...trial.races import new_session
from .. import SHARED_MEMORY, Trial, Violation, check, expect, expect_equal, shown
from .._private_folder import use_private_folder
from ._steps import (
    Holder,
    attach_and_hold,
    close_all,
    create,
    create_and_hold,
    expect_gone,
    expect_kept,
    filled,
    random_values,
    sweep_if_claimed,
)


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


@check("storage.sweep-outlasts-closes", "safety", needs=["sweep"])
def sweep_outlasts_closes(trial: Trial) -> None:
    """A sweep removes every orphan, though other storages go while it is at work."""
    use_private_folder(trial)
    killed, living, values = Holder(trial), Holder(trial), random_values(trial, 5)
    names = [holder.do(create_and_hold, values) for holder in (killed, *[living] * 8) * 6]
    orphans, places = [*names[::9], killed.do(create_and_hold, values)], itertools.count(1)
    killed.kill_with_helpers()

    def close_some(place: object) -> None:
        if (count := next(places)) <= 2048 and not count & (count - 1):
            with scheduling.aside():
                living.process.send((_close_four, ()))
                time.sleep(0.02)  # a real wait could be for ever, if the sweep holds a lock

    with new_session(trial) as session:
        if failure := session.run(trial.impl.sweep, hook=close_some).failure:
            raise failure.error
    for name in orphans:
        expect_gone(trial, name, "after a sweep during which other storages were closed")


def _close_four(trial: Trial, held: list[Any]) -> None:
    for _ in range(4):
        held.pop(int(trial.rng.integers(len(held)))).close()


@check("storage.forked-worker-cleans-too", "behaviour", needs=["self_cleaning"])
def forked_worker_cleans_too(trial: Trial) -> None:
    """What a killed job left also goes at the first create of a fork, whose parent has made a storage before."""
    use_private_folder(trial)
    killed = Holder(trial)
    name = killed.do(create_and_hold, random_values(trial))
    create(trial, 5).close()
    killed.kill_with_helpers()
    Holder(trial).do(create_and_hold, random_values(trial))
    expect_gone(trial, name, "of the killed job", patience_share=0.1)
