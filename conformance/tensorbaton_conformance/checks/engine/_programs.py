"""Programs for an engine: drawing them, and playing them on a new one."""

import itertools
import random
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from ... import scheduling
from ...histories import Program, Raised, Recorder, render
from ...models.engine import Access, EngineModel
from .. import Race, Threads, Trial, Unsteerable, Violation, expect_equal, in_batches, settle
from ._rig import Rig

_FEATURES = {"errors": 0.4, "close": 0.35, "timeout": 0.4, "overlap": 0.15}


class Step(NamedTuple):
    call: str
    name: str = ""  # of the operation, or the letter that is waited for
    access: Access = Access()
    ending: str = ""  # of the operation: it "fails", is "slow", "meets" a twin, or "outlasts" the threads
    child: "Step | None" = None  # what the operation pushes
    timeout: int | None = None  # 0, or 1 for about as long as a slow operation takes


def draw(trial: Trial, rng: random.Random, strict: bool) -> "EngineRace":
    features = {name for name, chance in _FEATURES.items() if rng.random() < chance and trial.claims(name)}
    letters, numbers = rng.choice(("a", "ab", "ab", "abc")), itertools.count(1)
    waits = rng.choice((0.15, 0.3, 0.5))
    # An unrelated operation runs throughout, so no wait is rescued by the engine's running dry.
    outlasted = strict and trial.claims("overlap") and rng.random() < 0.3
    if outlasted:
        features, waits = features - {"close", "overlap"}, rng.choice((0.4, 0.7))

    def push(nested: bool = False) -> Step:
        reads, writes = ("".join(rng.choices(letters, k=rng.choice((0, 1, 1, 2)))) for _ in range(2))
        endings = ["", "", "", "slow", *["fails"] * ("errors" in features)]
        name, ending = f"op{next(numbers):02}", rng.choice(endings)
        child = push(nested=True) if not nested and rng.random() < 0.12 else None
        return Step("push", name, Access(reads, writes), ending, child)

    def wait() -> Step:
        timeout = rng.choice((None, 0, 1, 1)) if "timeout" in features else None
        letter = rng.choice([""] * (not outlasted) + [*letters])
        return Step("wait" if letter else "wait_all", letter, timeout=timeout)

    def script(length: int) -> list[Step]:
        return [wait() if rng.random() < waits else push() for _ in range(length)]

    before = script(rng.choice((0, 0, 1, 2, 3, 5)))
    scripts = [script(rng.choice((1, 1, 2, 2, 3))) for _ in range(rng.choice((2, 2, 3, 3, 4)))]
    if strict and "overlap" in features:
        before.append(Step("push", "op00", Access(writes="d"), rng.choice(("", "slow"))))
        rng.choice(scripts).insert(0, Step("push", f"op{next(numbers):02}", Access("d"), "meets"))
    if outlasted:
        before.insert(0, Step("push", "op00", Access(writes="d"), "outlasts"))
    if rng.random() < 0.2 + 0.5 * outlasted:  # so that the threads' waits have something to wait for
        before.append(Step("push", f"op{next(numbers):02}", Access(writes=letters), "slow"))
    if "close" in features:
        for each in rng.sample(scripts, rng.choice((1, 1, 2)) if strict else 1):
            each.insert(rng.randint(0, len(each)), Step("close"))
    program = Program(tuple(before), tuple(map(tuple, scripts)), ())
    return EngineRace(trial, program, strict, late=bool(before) and rng.random() < 0.35)


@dataclass
class EngineRace(Race):
    trial: Trial
    program: Program[Step]
    strict: bool
    age: tuple[int, Access] = (0, Access())
    """How many operations run first, and on what."""
    late: bool = False
    """Whether the threads start just as a timeout runs out: that of an idle worker, say."""
    schedules: int = Race.schedules
    recorder: Recorder = field(default_factory=Recorder)

    expected = "every push to return, every operation to run, and every wait to end"
    locks = True

    def __post_init__(self) -> None:
        self.is_long = self.age[0] > 10_000

    def smaller(self) -> Iterator[Race]:
        if self.age[0]:
            yield replace(self, age=(0, Access()))
        yield from (replace(self, program=program) for program in self.program.smaller())

    def story(self) -> str:
        heading = f"After {self.age[0]} operations with {self.age[1]}:\n\n" * bool(self.age[0])
        return heading + render(self.recorder.history())

    def play(self) -> None:
        self.recorder = Recorder()
        play, threads = _Play(self.trial, self.recorder), Threads(self.trial, self.expected)
        threads.alone(partial(play.age, *self.age))
        threads.alone(partial(play.follow, self.program.before))
        if self.late:
            settle()
        threads.run(
            [partial(play.follow, script, self.late) for script in self.program.threads],
            sleeps=15 + 120 * self.late,
        )
        play.threads_ended.set()
        with scheduling.unwatched():
            threads.alone(play.finish)
        if scheduling.is_steered() and False in play.ran_steered:
            raise Unsteerable
        model = EngineModel(self.recorder.history(), self.trial.claims("lasting_errors"), self.strict)
        if fault := model.fault():
            raise Violation(*fault)


class _Play:
    def __init__(self, trial: Trial, recorder: Recorder) -> None:
        self._trial, self._recorder, self._rig = trial, recorder, Rig(trial)
        self._slow = 0.5 if scheduling.is_steered() else 0.002
        self._meeting = threading.Barrier(2)
        self.threads_ended = threading.Event()
        self._closed = False
        self.ran_steered: set[bool] = set()

    def age(self, count: int, access: Access) -> None:
        ran: list[int] = []

        def use(counts: range) -> None:
            for count in counts:
                self._rig.submit(partial(ran.append, count), access)
            self._rig.engine.wait_all()
            expect_equal(
                ran if access.writes else sorted(ran), list(counts), "the operations run by a wait_all()"
            )
            ran.clear()

        in_batches(self._trial, count, use)

    def follow(self, steps: tuple[Step, ...], late: bool = False) -> None:
        if late:
            scheduling.sleep_until_a_timeout()
        for step in steps:
            scheduling.point()
            if step.call != "push":
                self._wait(step)
            elif step.ending != "meets":
                self._push(step)
            elif not (self._push(step) and self._push(step._replace(name=f"{step.name}'s twin"))):
                self._meeting.abort()

    def finish(self) -> None:
        """The first wait need not cover what operations push, and each may raise only one failure."""
        quiet = 0
        for _ in range(0 if self._closed else 30):
            if (quiet := (quiet + 1) * self._wait(Step("wait_all"))) == 2:
                break
        if self._trial.claims("close") and not self._closed:
            self._wait(Step("close"))

    def _push(self, step: Step) -> bool:
        ticket = self._recorder.begin("push", step.name, step.access)
        try:
            self._rig.submit(partial(self._operate, step), step.access)
        except Exception as error:
            self._recorder.end(ticket, Raised(type(error).__name__, str(error)))
            return False
        self._recorder.end(ticket)
        return True

    def _operate(self, step: Step) -> None:
        ticket = self._recorder.begin("run", step.name)
        self.ran_steered.add(scheduling.is_steered())
        scheduling.point()
        if step.child:
            self._push(step.child)
        if step.ending == "slow":
            time.sleep(self._slow)
        elif step.ending == "outlasts":
            self.threads_ended.wait()
        elif step.ending == "meets":
            with suppress(threading.BrokenBarrierError):
                self._meeting.wait()
        self._recorder.end(ticket, Raised("KeyError", step.name) if step.ending == "fails" else None)
        if step.ending == "fails":
            raise KeyError(f"{step.name} failed on purpose")

    def _wait(self, step: Step) -> bool:
        """Whether it returned."""
        variables = [self._rig.variables[step.name]] if step.name else []
        options = {} if step.timeout is None else {"timeout": step.timeout * self._slow}
        self._closed |= step.call == "close"
        ticket = self._recorder.begin(step.call, *step.name, *options.values())
        try:
            getattr(self._rig.engine, step.call)(*variables, **options)
        except Exception as error:
            kind = "TimeoutError" if isinstance(error, TimeoutError) else type(error).__name__
            self._recorder.end(
                ticket, Raised(kind, "".join(traceback.format_exception(error, limit=0)).strip())
            )
            return False
        self._recorder.end(ticket)
        return True
