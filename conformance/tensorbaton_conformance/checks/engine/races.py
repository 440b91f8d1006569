"""Many threads at once: generated programs under chosen schedules, and stress at full speed."""

import functools
import random
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ... import scheduling
from ...histories import Program
from ...models.engine import Access
from .. import NotOffered, Race, Threads, Trial, check, expect, expect_equal, search
from .._growth import expect_no_growth
from ._programs import EngineRace, Step, draw
from ._rig import Rig

_GENERATIONS = 4


def _search(trial: Trial, drawn: Callable[[random.Random], Race], **budget: Any) -> None:
    first = Program((), ((Step("push", "op01", Access(writes="a"), "slow"), Step("wait", "a")),), ())
    search(trial, drawn, first=EngineRace(trial, first, strict=False), **budget)


def _race(trial: Trial, strict: bool) -> None:
    drawn = functools.partial(draw, trial, strict=strict)
    _search(trial, drawn, programs=300, steps=1_200_000, unsteered=300, early_timeouts=True)


@check("engine.races-lose-nothing", "safety")
def races_lose_nothing(trial: Trial) -> None:
    """Whatever threads push, wait for and close at once, operations run once and in order, and no wait ends early."""
    _race(trial, strict=False)


@check("engine.races-match-the-model", "behaviour")
def races_match_the_model(trial: Trial) -> None:
    """In any such race, every failure is reported, timeouts are `TimeoutError`, and what may overlap does."""
    _race(trial, strict=True)


@check("engine.long-use-changes-nothing", "safety", deadline=240)
def long_use_changes_nothing(trial: Trial) -> None:
    """An engine behaves like a new one as the operations on a variable reach 256, 1,024 and 65,536."""

    def aged(rng: random.Random, marks: tuple[int, ...], schedules: int) -> Race:
        race = draw(trial, rng, strict=False)
        age = rng.choice(marks) - rng.randint(1, len(race.program.before) + 3)
        access = Access(writes="a") if age > 2000 or rng.random() < 0.7 else Access("a")
        return replace(race, age=(age, access), schedules=schedules)

    _search(trial, lambda rng: aged(rng, (256, 1024), 3), programs=16, steps=10**6, unsteered=10)
    # Far enough past the mark that it falls inside a batch of queued operations.
    _search(trial, lambda rng: aged(rng, (65_536 + 200,), 1), programs=1, steps=10**6, unsteered=1)


@check("engine.calls-leave-nothing-behind", "safety")
def calls_leave_nothing_behind(trial: Trial) -> None:
    """Memory levels off however many operations read or write a variable, or new ones, or waits time out."""
    rig = Rig(trial)
    engine = rig.engine

    def on_a_new_variable(_: int) -> None:
        engine.push(int, reads=[], writes=[variable := engine.variable()])
        engine.wait(variable)

    def time_out(_: int) -> None:
        for wait in (functools.partial(engine.wait, rig.variables["d"]), engine.wait_all):
            with suppress(Exception):
                wait(timeout=0)

    def operate(access: Access, _: int) -> None:
        rig.submit(int, access)
        engine.wait(rig.variables["b"])

    expect_no_growth(trial, on_a_new_variable, "operations write new variables")
    expect_no_growth(trial, functools.partial(operate, Access("a", "b")), "operations read one variable")
    if trial.claims("timeout"):
        held = rig.push(writes="d", held=True)
        expect_no_growth(trial, time_out, "waits time out")
        held.released.set()


@dataclass
class _Descendants(Race):
    trial: Trial
    schedules = 1

    def play(self) -> None:
        rig, threads, finished = Rig(self.trial), Threads(self.trial, self.expected), list[int]()

        def operate(generation: int) -> None:
            if not scheduling.is_steered():
                return
            time.sleep(1)  # on the scheduler's clock, so the wait has begun, and has had time to end
            if generation < _GENERATIONS:
                with suppress(Exception):
                    rig.submit(functools.partial(operate, generation + 1), Access())
            finished.append(generation)

        rig.submit(functools.partial(operate, 1), Access())
        threads.run([rig.engine.wait_all], sleeps=_GENERATIONS)
        if len(finished) < 2:
            raise NotOffered("its wait_all is not seen to cover what an operation pushes")
        expect_equal(len(finished), _GENERATIONS, "the generations of operations that wait_all() waited for")


@check("engine.wait-all-covers-descendants", "behaviour")
def wait_all_covers_descendants(trial: Trial) -> None:
    """If `wait_all` waits for what an operation pushes, it also waits for what that one pushes, and so on."""
    search(trial, lambda rng: _Descendants(trial), programs=1, steps=1, unsteered=1)


@check("engine.contended-pushes", "safety")
def contended_pushes(trial: Trial) -> None:
    """Of many writes pushed by several threads at full speed, none is lost, repeated or overlapped."""
    sys.setswitchinterval(1e-5)
    for _ in trial.rounds(4, 200):
        _push_from_threads(trial, "abcdefgh", 50)


def _push_from_threads(trial: Trial, letters: str, pushes: int) -> None:
    """Four threads write the same variables, listed in opposite orders."""
    rig = Rig(trial, letters=letters)
    events: list[tuple[int, int]] = []

    def operate(thread: int, number: int) -> None:
        events.append((thread, number))
        time.sleep(0)
        events.append((thread, number))

    def push(thread: int) -> None:
        access = Access(writes=letters[:: 1 if thread % 2 else -1])
        for number in range(pushes):
            rig.submit(functools.partial(operate, thread, number), access)

    trial.together([functools.partial(push, thread) for thread in range(4)], "every push to return")
    with trial.expecting("all to run: pushes that queue in opposite orders on two variables never do"):
        rig.engine.wait_all()
    expect(events[::2] == events[1::2], "the writes to run one at a time", "two of them overlapped")
    for thread in range(4):
        seen = [number for pusher, number in events[::2] if pusher == thread]
        expect_equal(seen, list(range(pushes)), f"the order in which thread {thread}'s writes ran")
