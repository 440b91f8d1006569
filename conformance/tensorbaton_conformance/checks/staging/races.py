"""Generated programs, under schedules that the scheduler chooses, against the model."""

import random
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ...histories import Program
from ...models.staging import Call, StagingModel
from .. import Race, Trial, check, search
from ._playing import StagingRace
from ._programs import Drawer, Plan


def _search(trial: Trial, draw: Callable[[random.Random], Race], **budget: Any) -> None:
    first = Plan(StagingModel(strict=False), frozenset(), Program((), ((Call("get"),),), ()))
    search(trial, draw, first=StagingRace(trial, first), **budget)


def _race(trial: Trial, strict: bool, programs: int, steps: int, tasks: bool = False) -> None:
    def draw(rng: random.Random) -> Race:
        return StagingRace(trial, Drawer(rng, trial.claims, strict).race(tasks))

    _search(trial, draw, programs=programs, steps=steps, unsteered=programs // 2, early_timeouts=True)


@check("staging.races-lose-nothing", "safety")
def races_lose_nothing(trial: Trial) -> None:
    """Whatever two to four threads call at once, each entry comes out once and whole, and no call waits in vain."""
    _race(trial, strict=False, programs=300, steps=1_400_000)


@check("staging.races-match-the-model", "behaviour")
def races_match_the_model(trial: Trial) -> None:
    """Whatever threads call at once, some serial order gives the same results, bounds, order and errors."""
    _race(trial, strict=True, programs=300, steps=1_400_000)


@check("staging.timed-gets-race-plain-ones", "safety", needs=["timeout"])
def timed_gets_race_plain_ones(trial: Trial) -> None:
    """Among gets that wait, one with a timeout ends whatever the others do, and takes no wake-up with it."""

    def draw(rng: random.Random) -> Race:
        plan = Drawer(rng, lambda feature: feature == "timeout", strict=False).race()
        return StagingRace(trial, replace(plan, large=False))

    _search(trial, draw, programs=60, steps=250_000, unsteered=60, early_timeouts=True)


@check("staging.cancelled-calls-lose-nothing", "safety", needs=["async"])
def cancelled_calls_lose_nothing(trial: Trial) -> None:
    """A task's put or get that is cancelled, at any await, has stored and taken nothing, and strands no waiter."""
    _race(trial, strict=False, programs=150, steps=500_000, tasks=True)


@check("staging.processes-match-the-model", "behaviour", needs=["processes"])
def processes_match_the_model(trial: Trial) -> None:
    """Whatever two to four processes call at once, some serial order gives the same results, bounds and errors."""

    def draw(rng: random.Random) -> Race:
        plan = Drawer(rng, trial.claims, strict=True, close_errors=False).race()
        return StagingRace(trial, replace(plan, shared=True))

    search(trial, draw, programs=0, steps=0, unsteered=40)


@check("staging.long-use-changes-nothing", "behaviour", deadline=240)
def long_use_changes_nothing(trial: Trial) -> None:
    """A map behaves like a new one as the entries that have passed through it reach 256, 1,024 and 65,536."""

    def draw(rng: random.Random, marks: tuple[int, ...], schedules: int) -> Race:
        plan = Drawer(rng, trial.claims, strict=True).race()
        puts = sum(call.name == "put" for call in plan.program.before)
        age = rng.choice(marks) - rng.randint(1, puts + 2)
        return StagingRace(trial, replace(plan, age=age, large=False), schedules)

    _search(trial, lambda rng: draw(rng, (256, 512, 1024), 3), programs=30, steps=10**6, unsteered=10)
    _search(trial, lambda rng: draw(rng, (65_536,), 1), programs=1, steps=10**6, unsteered=0)


def _sequences(trial: Trial, strict: bool) -> None:
    def draw(rng: random.Random) -> Race:
        drawer = Drawer(rng, trial.claims, strict)
        is_long = rng.random() < 0.15 and trial.claims("capacity")
        return StagingRace(trial, drawer.long_sequence() if is_long else drawer.sequence(), schedules=1)

    _search(trial, draw, programs=150, steps=300_000, unsteered=100)


@check("staging.sequences-lose-nothing", "safety")
def sequences_lose_nothing(trial: Trial) -> None:
    """In any sequence of valid calls that need not wait, each returns what a plain model does, in any order."""
    _sequences(trial, strict=False)


@check("staging.sequences-match-the-model", "behaviour", needs=["keyed"])
def sequences_match_the_model(trial: Trial) -> None:
    """Any sequence of calls, refused and timed-out ones included, gives the results of a plain model."""
    _sequences(trial, strict=True)


@check("staging.exact-fits-are-admitted", "behaviour", needs=["memory_limit"])
def exact_fits_are_admitted(trial: Trial) -> None:
    """Entries may take the memory limit to its last byte, whether their puts have had to wait or not."""

    def draw(rng: random.Random) -> Race:
        while not (plan := Drawer(rng, trial.claims, strict=True).race()).model.memory_limit:
            pass
        return StagingRace(trial, plan, schedules=2, exact=True)

    _search(trial, draw, programs=100, steps=150_000, unsteered=50)
