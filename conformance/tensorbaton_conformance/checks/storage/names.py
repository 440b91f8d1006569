"""Taken and missing names, alone and in races."""

import threading
import time
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Trial, Violation, check, expect, expect_equal, expect_raises, shown
from ._steps import attempt, contents, create, expect_kept, files_of, filled, random_values


@check("storage.taken-name-raises", "behaviour")
def taken_name_raises(trial: Trial) -> None:
    """Creating under a name that is in use raises `FileExistsError`."""
    storage = create(trial, 8)
    expect_raises(lambda: create(trial, 8, name=storage.name), "FileExistsError", FileExistsError)


@check("storage.missing-name-raises", "behaviour")
def missing_name_raises(trial: Trial) -> None:
    """Attaching to a name that nobody created raises `FileNotFoundError`."""
    expect_raises(lambda: contents(trial, trial.unique_name()), "FileNotFoundError", FileNotFoundError)


@check("storage.second-create-spares-the-first", "safety")
def second_create_spares_the_first(trial: Trial) -> None:
    """Creating under a name that is in use changes neither that storage's values nor its name."""
    values = random_values(trial, 5000)
    storage = filled(trial, values)
    accepted = []
    for size in (5000, 10):
        accepted.append(attempt(create, trial, size, "float32", storage.name))
        expect_kept(trial, storage.name, values, f"through a second create of {size} elements")
        expect_equal(storage.array, values, "the first creator's array")


@check("storage.missing-name-leaves-nothing", "safety")
def missing_name_leaves_nothing(trial: Trial) -> None:
    """Attaching to a name that nobody created does not create it."""
    name = trial.unique_name()
    expect_raises(lambda: contents(trial, name), "the attach to be refused")
    expect_equal(files_of(name), [], "the files left by the attach")


@check("storage.one-creator-wins", "behaviour")
def one_creator_wins(trial: Trial) -> None:
    """Of several simultaneous creates of one name, exactly one succeeds."""

    def try_create(name: str) -> Any:
        try:
            return create(trial, 100, name=name)
        except FileExistsError:
            return None

    for _ in trial.rounds(25, 1000, seconds=1):
        with trial.jitter(chance=0.4):
            made = trial.together(
                [partial(try_create, trial.unique_name())] * 3, "a storage or FileExistsError"
            )
        winners = [storage for storage in made if storage is not None]
        expect_equal(len(winners), 1, "the number of creates that succeeded")
        winners[0].close()


def _race(trial: Trial, values: NDArray[Any], make: Any) -> tuple[Any, list[Exception]]:
    """Attach as early as possible while `make(name)` runs, and write 1 to the last element.

    Returns the creator's handle, and the errors of the attacher's earlier tries.
    """
    name, made, refusals = trial.unique_name(), threading.Event(), []

    def creator() -> Any:
        storage = make(name)
        made.set()
        return storage

    def attacher() -> NDArray[Any]:
        while True:
            last_try = made.is_set()
            try:
                storage = trial.impl.SharedStorage.attach(name, "float32")
            except Exception as error:
                if last_try:
                    raise
                refusals.append(error)
                time.sleep(0)
                continue
            found = np.array(storage.array)
            storage.array[-1:] = 1
            storage.close()
            return found

    # Only the creator pauses, so that the attacher gets to try between any two of its steps.
    early = trial.start("attach", attacher)
    with trial.jitter(chance=0.5):
        storage = trial.start("create", creator).result("create to succeed while another thread attaches")
    found = early.result("attach to succeed once create has returned")
    expect_equal(found, values, "what an attach that raced the create found")
    return storage, refusals


_RACED = np.zeros(20_000, "float32")


@check("storage.racing-attach-gets-all-or-nothing", "safety")
def racing_attach_gets_all_or_nothing(trial: Trial) -> None:
    """An attach that races the create is refused, or gets the whole storage and keeps its writes."""
    for _ in trial.rounds(20, 1000, seconds=1):
        storage = _race(trial, _RACED, partial(create, trial, _RACED.size, "float32"))[0]
        with closing(storage):
            expect(storage.array[-1] == 1, "the early attacher's write to last", "the creator did not see it")


@check("storage.racing-attach-is-not-found", "behaviour", needs=["atomic"])
def racing_attach_is_not_found(trial: Trial) -> None:
    """An attach that comes too early raises `FileNotFoundError`, and no other error."""
    for _ in trial.rounds(20, 2000, seconds=1):
        storage, refusals = _race(trial, _RACED, partial(create, trial, _RACED.size, "float32"))
        storage.close()
        for error in refusals:
            if not isinstance(error, FileNotFoundError):
                raise Violation("the whole storage or FileNotFoundError", f"attach raised {shown(error)}")


@check("storage.from-array-appears-whole", "safety", needs=["from_array", "atomic"])
def from_array_appears_whole(trial: Trial) -> None:
    """An attach that races `from_array` never sees a partly filled storage."""
    for number in trial.rounds(10, 1000, seconds=1):
        values = random_values(trial, 40_000)[:: 1 + number % 2]
        storage = _race(
            trial, values, lambda name, x=values: trial.impl.SharedStorage.from_array(x, name=name)
        )[0]
        storage.close()
