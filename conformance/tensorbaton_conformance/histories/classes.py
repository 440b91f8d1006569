"""Whether a class is linearizable: short programs run under the scheduler, judged by the class run serially."""

import copy
import inspect
import itertools
import random
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from .. import scheduling
from ..results import NotRun
from ..scheduling import Conditions, Failure, Result, Run, Schedule, Session, Stuck
from .programs import Call, Calls, Program
from .record import History, Operation, Raised, Recorder
from .render import render
from .search import STILL_WAITING, final_state, with_waiters_last
from .values import freeze

_SCHEDULES = 3000
_PER_PROGRAM = 12
_PER_SMALLER_PROGRAM = 60
_BLOCKS = object()


class NotLinearizable(AssertionError):
    pass


@dataclass
class Finding:
    result: Result
    schedule: Schedule | None = None  # of the witness, with its program


def _perform(instance: object, name: str, arguments: tuple[Any, ...]) -> Any:
    try:
        member = getattr(instance, name)
        result = member(*arguments) if callable(member) else member
        if not inspect.iscoroutine(result):
            return freeze(result)  # which runs the body of a generator
    except Exception as error:
        return Raised(type(error).__name__, str(error))
    result.close()
    raise TypeError(f"{name} is async, and linearizable calls methods from threads")


def _fresh(calls: Calls, wanted: Iterable[Call]) -> dict[Call, tuple[Any, ...]]:
    """The class may change what it is given, an array for one."""
    arguments = {call: calls.arguments[call[0]][call[1]] for call in wanted}
    try:
        return copy.deepcopy(arguments)
    except TypeError:
        return arguments


class _Serial:
    """A model whose state is the calls so far. It learns each result by making those calls on a new object."""

    def __init__(self, session: Session, make: Callable[[], object], calls: Calls) -> None:
        self._session, self._make, self._calls = session, make, calls
        self._known: dict[tuple[Call, ...], Any] = {}

    def initial(self) -> tuple[Call, ...]:
        return ()

    def step(self, state: tuple[Call, ...], operation: Operation) -> Iterable[tuple[Call, ...]]:
        if operation.name == STILL_WAITING:
            return [state] if all(self.result((*state, call)) is _BLOCKS for call in operation.args) else []
        following = (*state, operation.args[0])
        return [following] if self.result(following) == operation.result else []

    def result(self, sequence: tuple[Call, ...]) -> Any:
        if sequence not in self._known:
            results = self.run(sequence)
            for length in range(1, len(sequence) + 1):
                self._known[sequence[:length]] = results[length - 1] if length <= len(results) else _BLOCKS
        return self._known[sequence]

    def run(self, sequence: tuple[Call, ...]) -> list[Any]:
        results: list[Any] = []

        def perform() -> None:
            instance, arguments = self._make(), _fresh(self._calls, sequence)
            results.extend(_perform(instance, call[0], arguments[call]) for call in sequence)

        # The hook has the calls traced, so that one which spins is seen to block.
        run = self._session.run(
            perform,
            conditions=Conditions(livelock_after=20_000, counting_is_progress=False),
            hook=lambda place: None,
        )
        if run.failure is not None and not isinstance(run.failure.error, Stuck):
            raise run.failure.error
        return results


class _Trial:
    """One program."""

    def __init__(
        self, make: Callable[[], object], calls: Calls, serial: _Serial, program: Program[Call]
    ) -> None:
        self._make, self._calls, self._serial, self._program = make, calls, serial, program
        self._recorder = Recorder()

    def __call__(self) -> None:
        recorder = self._recorder = Recorder()
        instance, arguments = self._make(), _fresh(self._calls, self._program.calls)

        def perform(calls: Iterable[Call]) -> None:
            for call in calls:
                scheduling.point()
                ticket = recorder.begin(call[0], call)
                recorder.end(ticket, _perform(instance, call[0], arguments[call]))

        perform(self._program.before)
        threads = [
            threading.Thread(target=perform, args=(calls,), name=f"thread {name}")
            for name, calls in zip("ABC", self._program.threads, strict=False)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        perform(self._program.after)

    def judge(self, run: Run) -> None:
        if run.failure is not None and not isinstance(run.failure.error, Stuck):
            return
        history = self._recorder.history()
        waiting = [operation.args[0] for operation in history if operation.end is None]
        if run.failure is not None and not waiting:
            run.failure = None  # threads of the object's own, which nothing here can stop
        judged = tuple(operation for operation in history if operation.end is not None)
        if judged:  # most often the order in which the calls ended explains them, and one serial run shows it
            self._serial.result(
                tuple(each.args[0] for each in sorted(judged, key=lambda each: each.end or 0))
            )
        if not self._is_illegal(history):
            run.failure = None
            return
        self._insist_on_determinism(history)
        problem = "these calls wait for ever" if waiting else "these results"
        shown = tuple(
            replace(operation, args=self._calls.arguments[operation.name][operation.args[0][1]])
            for operation in history
        )
        text = (
            f"no serial order of the calls explains {'why ' if waiting else ''}{problem}\n\n{render(shown)}"
        )
        if run.failure is not None:
            text += f"\n\n{run.failure.error}"
        traceback = run.failure.traceback if run.failure else None
        run.failure = Failure(NotLinearizable(text), 0, traceback, (NotLinearizable, bool(waiting)))

    def _is_illegal(self, history: History) -> bool:
        try:
            return final_state(with_waiters_last(history), self._serial) is None
        except NotRun:  # a search that was cut short accuses nobody
            return False

    def _insist_on_determinism(self, history: History) -> None:
        sequence = tuple(operation.args[0] for operation in history)
        for call, first, second in zip(
            sequence, self._serial.run(sequence), self._serial.run(sequence), strict=False
        ):
            if first != second:
                raise ValueError(
                    f"{call[0]} gave {first!r} and then {second!r} after the same calls in one thread, so there is "
                    "nothing to compare with. Leave it out, or wrap it so that its result repeats."
                )


def check_class(
    session: Session,
    make: Callable[[], object],
    given: Mapping[str, Any],
    model: Callable[[], object] | None,
    *,
    seed: int = 0,
    schedules: int | None = None,
    replay: Schedule | None = None,
    first: Schedule | None = None,
) -> Finding:
    calls = Calls(given, seed)
    for factory in filter(None, (make, model)):
        if not callable(factory):
            raise TypeError(f"linearizable needs a function that makes a new object, not {factory!r}")
        failure = session.run(partial(calls.check_against, factory)).failure
        if failure is not None and not isinstance(failure.error, Stuck):
            raise failure.error
    serial = _Serial(session, model or make, calls)

    def search(
        program: Program[Call], count: int, first: Schedule | None = None, confirm: bool = True
    ) -> Result:
        trial = _Trial(make, calls, serial, program)
        return scheduling.explore(session, trial, count, f"{seed} {program}", first, trial.judge, confirm)

    def finding(program: Program[Call], result: Result) -> Finding:
        witness = result.witness
        return Finding(result, replace(witness.schedule, case=calls.describe(program)) if witness else None)

    if replay is not None:
        if (recalled := calls.recall(replay.case)) is None:
            return Finding(Result(diverged="The schedule makes calls that this test no longer lists."))
        trial = _Trial(make, calls, serial, recalled)
        return finding(recalled, scheduling.replay(session, trial, replay, trial.judge))
    recalled = calls.recall(first.case) if first else None
    if recalled is not None and (result := search(recalled, 1, first)).witness is not None:
        return finding(recalled, result)

    total, rng, budget = Result(), random.Random(seed), schedules or _SCHEDULES
    for number in itertools.count():
        program = calls.draw(rng, large=number % 3 > 0)
        while program.before and serial.result(program.before) is _BLOCKS:
            program = program._replace(before=program.before[:-1])
        result = search(program, min(_PER_PROGRAM, budget - total.schedules))
        total.schedules += result.schedules
        total.overlapped |= result.overlapped
        total.outside = result.outside
        if result.witness is not None or total.schedules >= budget:
            break
    if result.witness is None:
        return Finding(total)
    smallest = program
    while smaller := next(
        (each for each in smallest.smaller() if search(each, _PER_SMALLER_PROGRAM, confirm=False).witness),
        None,
    ):
        smallest = smaller
    if smallest != program and (simpler := search(smallest, 10 * _PER_SMALLER_PROGRAM)).witness is not None:
        program, result = smallest, simpler
    return finding(program, replace(result, schedules=total.schedules))
