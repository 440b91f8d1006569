"""Runs a function under many schedules, and accuses it only with a failure that holds up."""

import itertools
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from .explain import divergence, explain
from .places import Place
from .runs import Livelock, Run, Stalled
from .schedule import Conditions, Schedule
from .session import Session
from .shrinking import shrink
from .strategies import Mix, Replay, Strategy

Judge: TypeAlias = Callable[[Run], None]

DEFAULT_SCHEDULES = 1000
# With no count given, a long test gets fewer schedules: as many as fit in this many steps.
_DEFAULT_STEPS = 4_000_000
_FEWEST_SCHEDULES = 4
_PATIENT = Conditions(hurry_after=150_000, real_time=True)
_REPLAY_ATTEMPTS = 3
_RUNS_TO_SHRINK, _RUNS_TO_SHORTEN = 600, 100


@dataclass
class Result:
    schedules: int = 0
    witness: Run | None = None  # a run that failed
    explanation: str = ""
    remarks: list[str] = field(default_factory=list)  # about the witness
    overlapped: bool = False
    outside: list[str] = field(default_factory=list)  # what could not be steered
    long: bool = False  # it got fewer than the default number of schedules
    unrepeatable: bool = False  # the witness only shows that the function cannot be run twice
    diverged: str = ""  # where a replay left its schedule


def explore(
    session: Session,
    function: Callable[[], object],
    schedules: int | None = None,
    seed: int | str = 0,
    first: Schedule | None = None,
    judge: Judge | None = None,
    confirm: bool = True,
) -> Result:
    """`first` is tried before the others: one that failed last time, say.

    `judge` sees each run when it is over, and may set or clear its failure. Without `confirm`, the first failure is
    returned as it is, neither checked nor shrunk.
    """
    search = _Search(session, function, seed, judge)
    if first is not None:
        search.try_remembered(first)
    if search.result.witness is None:
        search.explore(schedules, confirm)
    return search.finish()


def sample(
    session: Session,
    function: Callable[[], object],
    schedules: int,
    seed: str,
    judge: Judge,
    locks: bool,
    programs: Counter[Place],
    at_each_place: bool,
) -> Result:
    """`explore` for one of many short programs. A failure is checked, and left for `shorten`.

    `programs` counts, for each place, those of them that have reached it.
    """
    search = _Search(session, function, seed, judge)
    search.shrinks = False
    mix = search.mix
    chosen = (
        mix.at_each_place(schedules) if at_each_place else mix.for_one_of_many(schedules, locks, programs)
    )
    search.explore(sys.maxsize, True, chosen)
    return search.finish()


def shorten(session: Session, function: Callable[[], object], result: Result, judge: Judge) -> Result:
    """With a witness of fewer switches, if a short search finds one."""
    search = _Search(session, function, 0, judge)
    search.result = result
    if result.witness is not None and result.witness.switches:
        search.shrink(result.witness, _RUNS_TO_SHORTEN)
    return search.finish()


def replay(
    session: Session, function: Callable[[], object], schedule: Schedule, judge: Judge | None = None
) -> Result:
    search = _Search(session, function, 0, judge)
    search.replay(schedule)
    return search.finish()


class _Search:
    def __init__(
        self, session: Session, function: Callable[[], object], seed: int | str, judge: Judge | None
    ) -> None:
        self._session, self._function, self._judge = session, function, judge
        self.mix, self._seeds = Mix(seed), random.Random(f"{seed} for the test")
        self._conditions = Conditions()
        self._passed: Run | None = None  # the latest in the plain order
        self._longest = 0
        self.shrinks = True
        self.result = Result()

    def _run(self, strategy: Strategy, conditions: Conditions) -> Run:
        run = self._session.run(self._function, strategy, conditions)
        if self._judge is not None:
            self._judge(run)
        self.result.overlapped |= run.overlapped
        if run.failure is None:
            self._longest = max(self._longest, run.steps)
        return run

    @property
    def _livelock_limit(self) -> int:
        return max(50_000, 20 * self._longest)

    def _again(self, run: Run, conditions: Conditions | None = None) -> Run:
        return self._run(Replay(run.switches), conditions or run.conditions)

    def finish(self) -> Result:
        result = self.result
        result.outside = sorted(self._session.outside.names)
        if result.witness is not None:
            result.explanation = explain(result.witness, self._session.scheduler.sharing.shared)
        return result

    def explore(
        self, schedules: int | None, confirm: bool, strategies: Iterator[Strategy] | None = None
    ) -> None:
        result, spent = self.result, 0
        # The plain order twice: that tells a test which cannot be repeated from one with a race.
        plain = [Strategy()] * (2 if (schedules or 3) > 2 and self._judge is None else 1)
        strategies = strategies or itertools.chain(plain, self.mix)
        for index, strategy in enumerate(itertools.islice(strategies, schedules or DEFAULT_SCHEDULES)):
            conditions = self._conditions
            if index:
                limit = self._livelock_limit
                conditions = replace(
                    conditions,
                    seed=self._seeds.randrange(1, 2**16),
                    livelock_after=limit,
                    counting_is_progress=False,
                )
            run = self._run(strategy, conditions)
            result.schedules += 1
            spent += run.cost
            if run.failure is not None and not confirm:
                result.witness = run
                return
            if run.failure is not None and self._holds_up(run) and self._convict(run, index):
                return
            if run.failure is None and index < len(plain):
                self._passed = run
            if len(run.names) == 1 and not index:
                return  # with one thread, every schedule is the same
            if schedules is None and spent > _DEFAULT_STEPS and index + 1 >= _FEWEST_SCHEDULES:
                result.long = True
                return

    def _holds_up(self, run: Run) -> bool:
        """False if the failure came only from our haste: with the clock, or in calling a livelock."""
        assert run.failure is not None
        conditions = run.conditions
        cut_short = isinstance(run.failure.error, Livelock) and conditions.livelock_after < 1_000_000
        unheard = run.jumped and not conditions.real_time
        hurried = run.hurried and conditions.hurry_after < _PATIENT.hurry_after
        if isinstance(run.failure.error, Stalled) or not (cut_short or unheard or hurried):
            return True
        patient = replace(
            _PATIENT,
            seed=conditions.seed,
            livelock_after=max(conditions.livelock_after, _PATIENT.livelock_after),
            counting_is_progress=self._passed is None,
            real_sleeps=conditions.real_sleeps or self._passed is None,
        )
        if (again := self._again(run, patient)).failure is not None:
            return True
        outside = self._session.outside
        if hurried:
            slower = min(conditions.hurry_after * 8, _PATIENT.hurry_after)
            self._conditions = replace(self._conditions, hurry_after=slower)
        elif unheard and not cut_short:
            if not (again.heard or outside.is_suspect() or self._again(run).failure):
                return True  # it comes and goes, whatever we do
            self._conditions = replace(self._conditions, real_time=True, real_sleeps=patient.real_sleeps)
            if not outside.names:
                outside.name("something outside that ended a wait" if again.heard else "the real clock")
        if not run.switches:
            self._passed = again
        return False

    def _convict(self, run: Run, index: int) -> bool:
        """Whether the search is over. It goes on after a failure that does not repeat, to look for one that does."""
        assert run.failure is not None
        result = self.result
        if isinstance(run.failure.error, Stalled) or (len(run.names) == 1 and not index):
            result.witness, result.remarks = run, []
            return True
        if isinstance(run.failure.error, Livelock):  # it is known to be one by now
            run.conditions = replace(
                run.conditions, livelock_after=self._livelock_limit, counting_is_progress=False
            )
        again = self._again(run)
        if again.failure is not None and again.failure.signature != run.failure.signature:
            result.witness = run
            result.remarks = [
                "The same schedule failed in another way the second time, so state outlives a run."
            ]
            return True
        if again.failure is None:
            if result.witness is None:
                result.witness = run
                result.remarks = [
                    "The same schedule did not fail a second time, so the replay may not either. The test depends on "
                    "more than its schedule: on state from an earlier run, the order of a set, or what is not steered."
                ]
            return False
        result.witness, result.remarks = again, []
        if self._passed is not None and self._again(self._passed).failure is not None:
            result.witness, result.unrepeatable = run, index == 1 and not run.switches
            result.remarks = [
                "A schedule that passed before now fails too, so state outlives a run of this test. "
                "Make that state in the test or in a function-scoped fixture."
            ]
        elif again.switches and self.shrinks:
            self.shrink(again, _RUNS_TO_SHRINK)
        elif self._passed is not None:
            result.witness = last if (last := self._again(again)).failure is not None else again
        return True

    def shrink(self, run: Run, most_runs: int) -> None:
        smallest = shrink(lambda strategy: self._run(strategy, run.conditions), run, self.mix, most_runs)
        last = self._again(smallest)  # so that what the test printed last belongs to the witness
        self.result.witness = last if last.failure is not None else run

    def try_remembered(self, schedule: Schedule) -> None:
        run = self._run(strategy := Replay(schedule.switches), schedule.conditions)
        if run.failure is None and (strategy.unused or strategy.refused):  # it may need the caches full
            run = self._run(Replay(schedule.switches), schedule.conditions)
        if run.failure is not None and self._holds_up(run):
            self.result.schedules, self.result.witness = 1, run
            self.result.remarks = ["This schedule failed last time, so it was tried first."]

    def replay(self, schedule: Schedule) -> None:
        result = self.result
        # The schedule was found in a process that had run the test before, with its caches full.
        for _ in range(_REPLAY_ATTEMPTS):
            strategy = Replay(schedule.switches)
            run = self._run(strategy, schedule.conditions)
            result.schedules += 1
            result.diverged = divergence(schedule, strategy, run)
            if run.failure is not None:
                result.witness = run
                return
