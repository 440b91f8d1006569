"""Searches a check's generated programs for a schedule that fails, and reports the smallest one."""

import contextlib
import itertools
import pdb
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from .. import scheduling
from ..gpu import on_cpu
from ..loading import load_implementation
from ..results import Outcome, Status, Verdict
from ..scheduling import Ending, Result, Run, Schedule, Session, Stopping, Stuck
from .expecting import broken_by, expecting
from .trial import Trial

_FULL_RUN_FACTOR = 20
_EARLY_TIMEOUTS = 120  # seconds. Longer ones stand for no limit
_UNSEEN_WAITS = 3  # runs with one, before the implementation counts as compiled
_SCHEDULES_WHEN_SMALLER = 24
_STEPS_TO_SHRINK = 400_000


class Race:
    """A program for several threads or processes. Each `play` makes new objects, and raises if they misbehave."""

    expected = "every call to end"
    schedules = 8
    on_processes = False
    is_long = False
    """Whether a play takes seconds, so that a failure is not cut down."""
    locks = False
    """Whether implementations do most of their work under a lock, which changes where switches pay."""
    holds_up_each_place = False
    """Whether to try one switch at each place in turn, and not a random few. The first thread is tried first."""

    def play(self) -> None:
        raise NotImplementedError

    def smaller(self) -> Iterable["Race"]:
        return ()

    def story(self) -> str:
        """The program, and what the latest play of it did."""
        return ""


class Unsteerable(Exception):
    """The implementation waits, or has threads, where the scheduler cannot see it."""


def search(
    trial: Trial,
    draw: Callable[[random.Random], Race],
    *,
    programs: int,
    steps: int,
    unsteered: int,
    early_timeouts: bool = False,
    first: Race | None = None,
) -> None:
    """Try that many programs, or as many as fit in `steps`. For compiled code, play `unsteered` on real threads.

    With no `programs`, that is done whatever the code.

    `first` is one in which a thread has to wait, which shows at once whether the scheduler can see that.
    """
    trial.searches += 1
    factor, name = _FULL_RUN_FACTOR if trial.full else 1, f"{trial.check_id} {trial.searches}"

    def program(number: int) -> Race:
        return first if first and not number else draw(random.Random(f"{trial.seed} {name} {number}"))

    if programs and on_cpu(trial.options.device):
        with contextlib.suppress(Unsteerable), new_session(trial, early_timeouts) as session:
            _Search(trial, session, name, program).run(programs * factor + bool(first), steps * factor)
            trial.steered |= session.files
            return
    trial.unsteered |= bool(programs)
    sys.setswitchinterval(1e-5)
    for race in map(program, range(1, 1 + unsteered * factor)):
        with expecting(race.expected):
            if outcome := _on_real_threads(race):
                raise Verdict(outcome)


def watched_modules(trial: Trial) -> list[str]:
    module = load_implementation(trial.options.implementation)
    return [module.__name__, *getattr(module, "WATCH", ())]


def new_session(trial: Trial, early_timeouts: bool = False) -> Session:
    early = _EARLY_TIMEOUTS * early_timeouts
    return Session(always_watch=watched_modules(trial), early_timeouts=early, awaits_threads=False)


def _outcome(race: Race, error: BaseException, *more: str) -> Outcome:
    outcome = Outcome.of(error, broken_by(error))
    if isinstance(error, Stuck):
        outcome = Outcome(Status.TIMEOUT, race.expected, str(error))
    return replace(outcome, evidence="\n\n".join(filter(None, [race.story(), *more, outcome.evidence])))


def _on_real_threads(race: Race) -> Outcome | None:
    try:
        race.play()
    except Exception as error:
        outcome = _outcome(race, error)
        quick = outcome.status is Status.FAILED  # each hang would take its time
        return next(filter(None, map(_on_real_threads, race.smaller() if quick else ())), outcome)
    return None


class _Search:
    """A program is known by its number, followed by which of the smaller ones was taken at each step."""

    def __init__(self, trial: Trial, session: Session, name: str, program: Callable[[int], Race]) -> None:
        self._trial, self._session, self._name, self._program = trial, session, name, program
        self._unseen_waits = self._spent = 0
        self._programs_by_place: Counter[scheduling.Place] = Counter()
        self._story = ""  # of the latest run that failed

    def run(self, programs: int, steps: int) -> None:
        self._replay()
        for number in range(programs):
            race = self._program(number)
            with expecting(race.expected):
                if (result := self._explore(race, [number], race.schedules)).witness:
                    found = race, [number], result
                    raise self._accusation(*(found if race.is_long else self._shrink(*found)))
            if self._spent >= steps:
                return

    def _replay(self) -> None:
        """If it no longer fails, the search that follows has the last word."""
        if not self._trial.options.replay:
            return
        schedule = Schedule.from_token(self._trial.options.replay)
        name, _, numbers = schedule.case.rpartition(" ")
        if name != self._name:
            return
        number, *choices = path = list(map(int, numbers.split(".")))
        race = self._program(number)
        for choice in choices:
            race = next(itertools.islice(race.smaller(), choice, None), race)
        with expecting(race.expected):
            if (result := scheduling.replay(self._session, race.play, schedule, self._judge(race))).witness:
                raise self._accusation(race, path, result)

    def _judge(self, race: Race) -> Callable[[Run], None]:
        def judge(run: Run) -> None:
            self._trial.advance()
            self._spent += run.cost - run.cost_of_waiting
            away = not race.on_processes and any(turn.ending is Ending.AWAY for turn in run.turns)
            if run.failure is not None:
                self._story = race.story()
                if isinstance(run.failure.error, (Unsteerable, Stuck) if away else Unsteerable):
                    raise Unsteerable
            elif away or (run.waited and not race.on_processes):
                self._unseen_waits += 1
                if self._unseen_waits >= _UNSEEN_WAITS:
                    raise Unsteerable

        return judge

    def _explore(self, race: Race, path: list[int], schedules: int) -> Result:
        seed = f"{self._trial.seed} {path}"
        judge, seen = self._judge(race), self._programs_by_place
        return scheduling.sample(
            self._session, race.play, schedules, seed, judge, race.locks, seen, race.holds_up_each_place
        )

    def _shrink(self, race: Race, path: list[int], result: Result) -> tuple[Race, list[int], Result]:
        story, limit = self._story, self._spent + _STEPS_TO_SHRINK
        start, schedules = 0, _SCHEDULES_WHEN_SMALLER if race.schedules > 1 else 1
        while result.witness and not (result.witness.waited or result.remarks):
            # What could not be left out before is not tried again.
            for choice, smaller in itertools.islice(enumerate(race.smaller()), start, None):
                if self._spent > limit:
                    continue
                found = self._explore(smaller, [*path, choice], schedules)
                if found.witness and not found.remarks:
                    race, path, result, story, start = smaller, [*path, choice], found, self._story, choice
                    break
            else:
                break
        self._story = story
        if result.witness and not (result.witness.waited or result.remarks):
            result = scheduling.shorten(self._session, race.play, result, self._judge(race))
        return race, path, result

    def _accusation(self, race: Race, path: list[int], result: Result) -> Verdict:
        witness = result.witness
        assert witness is not None and witness.failure is not None  # noqa: PT018
        story, error = self._story, witness.failure.error
        outcome = _outcome(
            Race(), error, story, result.explanation if witness.switches else "", *result.remarks
        )
        if isinstance(error, Stuck):
            outcome = replace(outcome, expected=race.expected)
        if self._trial.debugging:
            print(outcome.explained())
            run = self._session.run(race.play, Stopping(witness.switches), witness.conditions)
            if run.failure is not None and run.failure.traceback is not None:
                print("\nThe schedule fails here.")
                pdb.post_mortem(run.failure.traceback)
        case = f"{self._name} {'.'.join(map(str, path))}"
        return Verdict(replace(outcome, replay=replace(witness.schedule, case=case).token))
