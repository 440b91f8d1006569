"""How long memory and names last."""

import gc
import os
from contextlib import closing
from typing import Any

import numpy as np

from .. import SHARED_MEMORY, Link, Trial, check, expect, expect_equal
from ._steps import (
    Holder,
    attach_and_hold,
    attempt,
    close_all,
    create_and_hold,
    expect_gone,
    expect_kept,
    filled,
    random_values,
)

_GIVEN_AND_OWN_NAME = ("", None)


@check("storage.array-outlives-handle", "safety")
def array_outlives_handle(trial: Trial) -> None:
    """An array stays valid after its handle is dropped or closed."""
    for close in (False, True):
        values = random_values(trial, 50_000)
        handles = [filled(trial, values)]
        handles.append(trial.impl.SharedStorage.attach(handles[0].name, "float32"))
        arrays = [handle.array[1:] for handle in handles]
        with trial.expecting(f"an array to stay valid once its handle is {'closed' if close else 'dropped'}"):
            while handles:
                attempt(handles.pop().close) if close else handles.pop()
            gc.collect()
            with closing(filled(trial, -values)):  # likely to take over an address that was freed
                arrays[0][0] = values[1] = 7
                expect_equal(arrays, [values[1:]] * 2, "the creator's and the attacher's arrays")


@check("storage.memory-outlives-creator", "safety")
def memory_outlives_creator(trial: Trial) -> None:
    """An attached array keeps its values after the creator has closed the storage and gone."""
    creator, values = Holder(trial), random_values(trial, 5000)
    storage = trial.impl.SharedStorage.attach(creator.do(create_and_hold, values), "float32")
    creator.do(close_all)
    creator.process.kill()
    with trial.expecting("the attached array to stay valid"):
        expect_equal(storage.array, values, "the attached array")


@check("storage.attacher-close-keeps-name", "safety")
def attacher_close_keeps_name(trial: Trial) -> None:
    """The creator's name survives an attacher that closes, closes twice, or drops its handle."""
    other, values = Holder(trial), random_values(trial)
    storage = filled(trial, values)
    for closes in (1, 2, 0):
        attached = trial.impl.SharedStorage.attach(storage.name, "float32")
        for _ in range(closes):
            attempt(attached.close)
        del attached
        expect_kept(trial, storage.name, values, f"after an attacher closed {closes} times and was dropped")
    other.do(attach_and_hold, storage.name)
    other.do(close_all)
    expect_kept(trial, storage.name, values, "after an attacher in another process closed")


@check("storage.attacher-exit-keeps-name", "safety")
def attacher_exit_keeps_name(trial: Trial) -> None:
    """The creator's name survives an unrelated process that attaches and exits."""
    other, values = Holder(trial, fresh=True), random_values(trial)
    storage = filled(trial, values)
    other.do(attach_and_hold, storage.name)
    other.end()
    expect_kept(trial, storage.name, values, "after an unrelated process attached and exited")


def _let_go(trial: Trial, link: Link, inherited: list[Any], close: bool) -> None:
    if close:
        inherited[0].close()
    inherited.clear()
    gc.collect()


def _fork_lets_go(trial: Trial, close: bool) -> None:
    for name in _GIVEN_AND_OWN_NAME:
        values = random_values(trial)
        held = [filled(trial, values, name)]
        trial.process(_let_go, held, close).result()
        expect_kept(trial, held[0].name, values, "in the parent, after a forked child let go of its copy")


@check("storage.forked-drop-keeps-name", "safety")
def forked_drop_keeps_name(trial: Trial) -> None:
    """The creator's name survives a forked child that drops its copy of the handle."""
    _fork_lets_go(trial, close=False)


@check("storage.forked-close-keeps-name", "safety", needs=["auto_remove"])
def forked_close_keeps_name(trial: Trial) -> None:
    """The creator's name survives a forked child that closes its copy of the handle."""
    _fork_lets_go(trial, close=True)


@check("storage.late-close-spares-successor", "safety")
def late_close_spares_successor(trial: Trial) -> None:
    """Closing a handle again, or dropping it, does not remove a newer storage of the same name."""
    values = random_values(trial)
    old = filled(trial, -values)
    name = old.name
    old.close()
    if (new := attempt(filled, trial, values, name)) is not None:  # else the name was never given up
        attempt(old.close)
        del old
        expect_kept(trial, new.name, values, "after the handle of an older storage was closed again")


@check("storage.removed-name-is-harmless", "safety", needs=["raw_file", "auto_remove"])
def removed_name_is_harmless(trial: Trial) -> None:
    """A storage whose file someone else removed still works, and closing it spares the name's next owner."""
    values = random_values(trial)
    old = filled(trial, -values)
    os.unlink(old.path)
    new = attempt(filled, trial, values, old.name)
    expect_equal(np.array(old.array), -values, "the array whose file was removed")
    attempt(old.close)
    del old
    if new is not None:
        expect_kept(trial, new.name, values, "after an older storage of that name was closed")


@check("storage.last-close-removes-name", "safety", needs=["auto_remove"])
def last_close_removes_name(trial: Trial) -> None:
    """Nothing is left once all handles are closed, in whichever order and process."""
    other = Holder(trial)
    for name in _GIVEN_AND_OWN_NAME:
        for creator_is_last in (True, False):
            storage = filled(trial, random_values(trial), name)
            other.do(attach_and_hold, storage.name)
            if creator_is_last:
                other.do(close_all)
            chosen = storage.name
            storage.close()
            gc.collect()
            other.do(close_all)
            expect_gone(trial, chosen, f"once the {'creator' if creator_is_last else 'attacher'} closed last")


@check("storage.last-drop-removes-name", "safety", needs=["auto_remove"])
def last_drop_removes_name(trial: Trial) -> None:
    """Nothing is left once all handles and arrays are collected, without a close."""
    storage = filled(trial, random_values(trial))
    name, attached = storage.name, trial.impl.SharedStorage.attach(storage.name, "float32")
    array = attached.array
    del storage, attached, array
    expect_gone(trial, name, "once every handle and array is collected")


@check("storage.exit-removes-name", "safety", needs=["auto_remove"])
def exit_removes_name(trial: Trial) -> None:
    """Nothing is left when the only holder exits without closing."""
    holder = Holder(trial, fresh=True)
    name = holder.do(create_and_hold, random_values(trial))
    holder.end()
    expect_gone(trial, name, "once the only holder has exited")


@check("storage.attacher-holds-name", "safety", needs=["auto_remove"])
def attacher_holds_name(trial: Trial) -> None:
    """The name lasts while an attacher in another process holds it, though the creator has closed."""
    other, values = Holder(trial), random_values(trial)
    with closing(filled(trial, values)) as storage:
        name = storage.name
        other.do(attach_and_hold, name)
    del storage
    expect_kept(trial, name, values, "while another process is attached")


@check("storage.array-holds-name", "safety", needs=["auto_remove"])
def array_holds_name(trial: Trial) -> None:
    """The name lasts while a slice of the array does, though the handle is closed, and goes with it."""
    values = random_values(trial)
    storage = filled(trial, values)
    name, part = storage.name, storage.array[3:9]
    attempt(storage.close)
    del storage
    expect_kept(trial, name, values, "while a slice of the array does")
    del part
    expect_gone(trial, name, "once the slice is collected too")


def _close_when_told(trial: Trial, link: Link, storage: Any) -> None:
    link.receive()
    storage.close()
    gc.collect()


@check("storage.forked-copy-holds-name", "safety", needs=["auto_remove"])
def forked_copy_holds_name(trial: Trial) -> None:
    """The name lasts while a forked child has a copy of the handle, and goes when the child closes it."""
    values = random_values(trial)
    with closing(filled(trial, values)) as storage:
        name, child = storage.name, trial.process(_close_when_told, storage)
    del storage
    expect_kept(trial, name, values, "while a forked child has a copy")
    child.send()
    child.result()
    expect_gone(trial, name, "once the child has closed its copy")


@check("storage.file-is-private", "behaviour", needs=["private"])
def file_is_private(trial: Trial) -> None:
    """Only its owner may open a storage's file, whatever the umask."""
    os.umask(0)
    with closing(filled(trial, random_values(trial))) as storage:
        path = storage.path if trial.claims("raw_file") else SHARED_MEMORY / storage.name
        mode = os.stat(path).st_mode & 0o777
    expect(mode & 0o077 == 0, "no permissions for the group or others", f"mode {mode:o}")
