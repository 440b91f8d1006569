"""Generated programs on one name, under schedules that the scheduler chooses."""

import os
from functools import partial
from multiprocessing import resource_tracker, shared_memory

from .. import Parties, Trial, check, expect, search
from .._private_folder import use_private_folder
from ._programs import draw, draw_succession
from ._steps import contents, create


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
