"""Generated programs on one name, under schedules that the scheduler chooses."""

import os
from dataclasses import dataclass
from functools import partial
from multiprocessing import resource_tracker, shared_memory

import numpy as np

from ... import scheduling
from .. import Parties, Race, Threads, Trial, check, expect, expect_equal, search
from .._private_folder import use_private_folder
from ._programs import KilledAtEachStep, draw, draw_succession
from ._steps import attempt, contents, create, filled


def _race(trial: Trial, on_processes: bool, strict: bool, programs: int) -> None:
    if trial.claims("sweep"):
        use_private_folder(trial)
    drawn = partial(draw, trial, Parties(trial, on_processes), strict=strict)
    steps = programs * (2_200 if on_processes else 12_000)
    search(trial, drawn, programs=programs, steps=steps, unsteered=4 * programs)


@check("storage.racing-threads-lose-nothing", "safety")
def racing_threads_lose_nothing(trial: Trial) -> None:
    """While threads create, attach, close and sweep one name, each gets a whole storage or none, and keeps it."""
    _race(trial, on_processes=False, strict=False, programs=120)


@check("storage.slow-close-spares-successor", "safety")
def slow_close_spares_successor(trial: Trial) -> None:
    """Wherever a close is held up while the other holder closes and creates the name anew, the new one lasts."""
    drawn = partial(draw_succession, trial, Parties(trial, on_processes=False))
    search(trial, drawn, programs=2, steps=10**6, unsteered=100)


@check("storage.racing-processes-lose-nothing", "safety")
def racing_processes_lose_nothing(trial: Trial) -> None:
    """The same holds between processes and, under `sweep`, though one of them is killed at any step."""
    _race(trial, on_processes=True, strict=False, programs=100)


def _state_of_the_process() -> dict[str, object]:
    os.umask(umask := os.umask(0o077))
    functions = {
        f"{module.__name__}.{name}": value
        for module in (resource_tracker, shared_memory, os)
        for name, value in vars(module).items()
        if callable(value)
    }
    return {"the umask": umask, "the current folder": os.getcwd(), **functions}


@check("storage.races-end-as-documented", "behaviour")
def races_end_as_documented(trial: Trial) -> None:
    """In such a race one creator wins, losers get the documented errors, and the process is left as it was.

    That is its umask, its folder, and the functions of the standard library that wrappers like to patch.
    """
    storage = create(trial, 8)
    contents(trial, storage.name)
    storage.close()
    before = _state_of_the_process()
    _race(trial, on_processes=False, strict=True, programs=50)
    changed = [name for name, value in _state_of_the_process().items() if before.get(name, value) != value]
    expect(
        not changed, "calls that overlap to leave the process as it was", f"they changed {', '.join(changed)}"
    )


@dataclass
class _DoubleClose(Race):
    trial: Trial
    schedules = 60
    holds_up_each_place = True

    def story(self) -> str:
        return "Two threads close one attached handle, and one of them then creates another storage."

    def play(self) -> None:
        trial, values = self.trial, np.arange(100, dtype="float32")
        with scheduling.unwatched():
            held = [filled(trial, values)]
            shared = trial.impl.SharedStorage.attach(held[0].name, "float32")

        def close_and_create() -> None:
            attempt(shared.close)
            held.append(filled(trial, values))

        Threads(trial, self.expected).run([partial(attempt, shared.close), close_and_create])
        with scheduling.unwatched():
            for storage in held:
                for _ in range(2):  # the first look's close would remove a name that has lost its holder
                    expect_equal(attempt(contents, trial, storage.name), values, "what a held name leads to")
                storage.close()


@check("storage.racing-closes-count-once", "behaviour")
def racing_closes_count_once(trial: Trial) -> None:
    """Two threads that close one handle at once take no other holder's name or descriptor."""
    search(trial, lambda rng: _DoubleClose(trial), programs=1, steps=10**6, unsteered=50)


@check("storage.killed-at-any-step-is-swept", "safety", needs=["sweep", "auto_remove"])
def killed_at_any_step_is_swept(trial: Trial) -> None:
    """After whichever step of a create or a close its process is killed, a sweep leaves nothing of the name."""
    use_private_folder(trial)
    race = KilledAtEachStep(trial, Parties(trial, on_processes=True))
    search(trial, lambda rng: race, programs=1, steps=1, unsteered=0)
