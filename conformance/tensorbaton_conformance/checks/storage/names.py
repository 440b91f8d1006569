"""Taken and missing names, alone and in races."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Link, Trial, check, expect, expect_equal, expect_raises, shown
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


def _attach_early(trial: Trial, name: str, is_made: Callable[[], bool]) -> tuple[NDArray[Any], set[str]]:
    """Attach at the first chance and write 1 to the last element.

    Returns what was there, and the errors other than `FileNotFoundError` that the earlier tries raised.
    """
    odd_errors = set()
    while True:
        last_try = is_made()
        try:
            storage = trial.impl.SharedStorage.attach(name, "float32")
        except Exception as error:
            if last_try:
                raise
            if not isinstance(error, FileNotFoundError):
                odd_errors.add(shown(error))
            time.sleep(0)
        else:
            found = np.array(storage.array)
            storage.array[-1:] = 1
            storage.close()
            return found, odd_errors


def _attach_each_early(trial: Trial, link: Link) -> None:
    while name := link.receive():
        link.send()
        result = _attach_early(trial, name, link.connection.poll)
        link.receive()
        link.send(result)


def _races(trial: Trial, values: NDArray[Any], make: Callable[[str], Any]) -> Iterator[set[str]]:
    """Race `make(name)` at full speed against an attacher, which must find `values`. Yields each round's odd errors.

    Only another process can get between the steps of compiled code.
    """

    def judged(storage: Any, found: NDArray[Any], odd_errors: set[str]) -> set[str]:
        expect_equal(found, values, "what an attach that raced the create found")
        expect(storage.array[-1] == 1, "the early attacher's write to last", "the creator did not see it")
        storage.close()
        return odd_errors

    attached = "attach to succeed once create has returned"
    other = trial.process(_attach_each_early)
    for _ in trial.rounds(200, 20_000):
        other.send(name := trial.unique_name())
        other.receive()
        storage = make(name)
        other.send()
        yield judged(storage, *other.receive(attached))
    other.kill()


def _create_races(trial: Trial) -> Iterator[set[str]]:
    return _races(trial, np.zeros(20_000), partial(create, trial, 20_000, "float32"))


@check("storage.racing-attach-gets-all-or-nothing", "safety")
def racing_attach_gets_all_or_nothing(trial: Trial) -> None:
    """An attach that races the create is refused, or gets the whole storage and keeps its writes."""
    list(_create_races(trial))


@check("storage.racing-attach-is-not-found", "behaviour", needs=["atomic"])
def racing_attach_is_not_found(trial: Trial) -> None:
    """An attach that comes too early raises `FileNotFoundError`, and no other error."""
    for errors in _create_races(trial):
        expect(not errors, "the whole storage or FileNotFoundError", f"attach raised {', '.join(errors)}")


@check("storage.from-array-appears-whole", "safety", needs=["from_array", "atomic"])
def from_array_appears_whole(trial: Trial) -> None:
    """An attach that races `from_array` never sees a partly filled storage."""
    values = random_values(trial, 20_000)
    sources = itertools.cycle([values, np.repeat(values, 2)[::2]])
    list(_races(trial, values, lambda name: trial.impl.SharedStorage.from_array(next(sources), name=name)))
