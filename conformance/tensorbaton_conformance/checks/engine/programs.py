"""Generated programs, against the rules and against serial execution. A failing one is shrunk."""

import functools
import time

from ...contracts.engine import Engine
from ...models.engine import Access, serial_results
from .. import Trial, Violation, check
from ._rig import Rig, new_engine
from ._scripts import NEWEST, OLDEST, Step, Wait, play, random_access, shrunk


@check("engine.random-schedules", "safety")
def random_schedules(trial: Trial) -> None:
    """In whatever order operations are pushed, waited for and finish, none starts and no wait ends early."""
    engine = new_engine(trial)
    others: list[Step] = [OLDEST, OLDEST, NEWEST, NEWEST, Wait("a"), Wait("b"), Wait()]
    for _ in trial.rounds(12, 400, seconds=1):
        steps = [
            random_access(trial.rng, "abc") if trial.rng.random() < 0.7 else others[trial.rng.integers(7)]
            for _ in range(14)
        ]
        if fault := play(trial, steps, engine):
            raise shrunk(steps, fault, functools.partial(play, trial))


@check("engine.equals-serial-execution", "safety")
def equals_serial_execution(trial: Trial) -> None:
    """A random program computes what it would if its operations ran one after another."""
    engine = new_engine(trial)
    for _ in trial.rounds(10, 1000, seconds=0.5):
        letters = "abcdefgh"[: trial.rng.integers(2, 9)]
        program = [random_access(trial.rng, letters) for _ in range(60)]
        if fault := _execute(trial, program, engine):
            raise shrunk(program, fault, functools.partial(_execute, trial))


def _execute(trial: Trial, program: list[Access], engine: Engine | None = None) -> Violation | None:
    rig = Rig(trial, engine, "abcdefgh")
    values: dict[str, int] = {}
    results: list[list[int]] = [[] for _ in program]

    def operate(number: int, access: Access, pause: float) -> None:
        time.sleep(pause)  # so that a later operation could overtake
        results[number].append(access.compute(number, values))
        values.update(dict.fromkeys(access.writes, results[number][-1]))

    with trial.expecting("a random program to finish"):
        for number, access in enumerate(program):
            rig.submit(functools.partial(operate, number, access, trial.rng.choice([0, 0.001])), access)
        rig.engine.wait_all()
    for number, expected in enumerate(serial_results(program)):
        if (seen := list(results[number])) != [expected]:
            return Violation(
                f"op{number} to run once, on the values that serial execution gives it",
                "it saw other values" if len(seen) == 1 else f"it had run {len(seen)} times",
                "\n".join(f"push(op{index}, {access})" for index, access in enumerate(program)),
            )
    return None
