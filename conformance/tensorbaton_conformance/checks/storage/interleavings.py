"""Two calls on one name, with the second run in full at each line of the first."""

import gc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ...trial.preemption import points_of, stopped_at
from .. import Deadline, Trial, check, expect_equal
from ._private_folder import use_private_folder
from ._steps import attempt, create, expect_gone, expect_kept, filled, random_values

Pair = tuple[Callable[[], Any], Callable[[], Any]]

_POINTS_ON_A_BUSY_MACHINE = 40


def _interleaved(trial: Trial, prepare: Callable[[str], Pair]) -> Iterator[tuple[str, list[Any], str]]:
    """`prepare(name)` gives the two calls, and each takes its turn at being stopped.

    Yields the name, the values of the calls that gave one, and the circumstances in words.
    """
    gc.freeze()  # every round collects garbage, which is quick if it skips what exists now
    for stopped in (0, 1):
        for _ in range(2):  # the first call in a process takes lines that later ones do not
            points = points_of(trial, prepare(trial.unique_name())[stopped])
        order, enough = trial.rng.permutation(len(points)), Deadline(None if trial.full else 0.3)
        for number, index in zip(trial.rounds(100, 1000, seconds=4), order, strict=False):
            if number >= _POINTS_ON_A_BUSY_MACHINE and enough.expired():
                break
            name, values = trial.unique_name(), list[Any]()
            calls = [partial(_keep, values, call) for call in prepare(name)]
            with stopped_at(trial, points[index], calls[stopped]):
                overtaking = trial.start("the other call", calls[1 - stopped])
                overtaking.settle()  # it may rightly wait for a lock that the stopped call holds
            overtaking.result("the other call to finish")
            del calls, overtaking
            yield name, values, f"(one call stopped at {points[index]} while the other ran)"
    for _ in trial.rounds(10, 1000, seconds=0.1):  # compiled code has no lines to stop at
        name, values = trial.unique_name(), []
        trial.together([partial(_keep, values, call) for call in prepare(name)], "both calls to finish")
        yield name, values, "(both calls started together)"


def _keep(values: list[Any], call: Callable[[], Any]) -> None:
    if (value := call()) is not None:
        values.append(value)


def _closer(storage: Any) -> Callable[[], None]:
    held = [storage]

    def close() -> None:
        held.pop().close()

    return close


@check("storage.attach-races-last-close", "safety", needs=["auto_remove"])
def attach_races_last_close(trial: Trial) -> None:
    """An attach that races the last holder's close is refused, or holds the name until it closes."""
    values = random_values(trial, 8)

    def prepare(name: str) -> Pair:
        attach = partial(attempt, trial.impl.SharedStorage.attach, name, "float32")
        return _closer(filled(trial, values, name)), attach

    for name, attached, when in _interleaved(trial, prepare):
        if attached:
            expect_kept(trial, name, values, f"while the attacher holds it {when}")
            attached.pop().close()
        expect_gone(trial, name, f"once both have closed {when}")


@check("storage.close-races-close", "safety", needs=["auto_remove"])
def close_races_close(trial: Trial) -> None:
    """When the last two holders close at once, one of them removes the name."""

    def prepare(name: str) -> Pair:
        return _closer(create(trial, 8, name=name)), _closer(trial.impl.SharedStorage.attach(name, "float32"))

    for name, _, when in _interleaved(trial, prepare):
        expect_gone(trial, name, f"once both have closed {when}")


@check("storage.create-races-last-close", "safety")
def create_races_last_close(trial: Trial) -> None:
    """A create that races the close of an older storage of that name is refused, or keeps the name."""
    values = random_values(trial, 8)

    def prepare(name: str) -> Pair:
        return _closer(create(trial, 8, name=name)), partial(attempt, filled, trial, values, name)

    for name, created, when in _interleaved(trial, prepare):
        if created:
            expect_kept(trial, name, values, f"while the new storage is open {when}")


@check("storage.one-creator-wins", "behaviour")
def one_creator_wins(trial: Trial) -> None:
    """Of two simultaneous creates of one name, one succeeds and the other raises `FileExistsError`."""

    def try_create(name: str) -> Any:
        try:
            return create(trial, 8, name=name)
        except FileExistsError:
            return None

    for _, created, when in _interleaved(trial, lambda name: (partial(try_create, name),) * 2):
        expect_equal(len(created), 1, f"the number of creates that succeeded {when}")


@check("storage.sweep-races-create", "safety", needs=["sweep"])
def sweep_races_create(trial: Trial) -> None:
    """A sweep spares a storage that is still being created."""
    use_private_folder(trial)
    values = random_values(trial, 8)

    def sweep() -> None:
        trial.impl.sweep()

    for name, _held, when in _interleaved(trial, lambda name: (partial(filled, trial, values, name), sweep)):
        expect_kept(trial, name, values, f"while the new storage is open {when}")
