"""Generated sequences of calls from one thread, compared with the plain model and shrunk by Hypothesis."""

import contextlib
import itertools
import random
import string
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from ...histories import Raised
from ...models.staging import REFUSED, TIMED_OUT, Outcomes, StagingModel, State
from .. import Call, Deadline, Trial, Violation, check
from ._maps import WordMap, spelled

# A name, a key or None, the components it concerns, and the size of each that it puts.
Step: TypeAlias = tuple[str, int | None, tuple[int, ...], int]


class _OutOfTime(BaseException):
    """Not an Exception, which Hypothesis would take for a failure of the case and shrink."""


class _Case(NamedTuple):
    model: StagingModel
    steps: tuple[Step, ...]


class _Run:
    """One case on one new map. `strict` adds the calls that must be refused or time out."""

    def __init__(self, trial: Trial, case: _Case, strict: bool) -> None:
        self._trial, self._model, self._strict = trial, case.model, strict
        self._state = State()
        options: dict[str, Any] = {"capacity": case.model.capacity}
        options |= {"memory_limit": case.model.memory_limit} if case.model.memory_limit else {}
        options |= {"ordered": True} if case.model.order == "smallest" else {}
        self._staging = WordMap(trial, case.model.components, **options)
        self._lines = [f"a map of {case.model.components} byte arrays with {options}"]
        self.call: Call[None] = trial.start("the sequence", self._play, case.steps)

    def fails_or_looks_stuck(self) -> bool:
        progress = [-1] * 5
        while not self.call.settle():
            progress.append(len(self._lines))
            if progress[-6] == progress[-1]:
                return True
        return self.call.error is not None

    def fails(self) -> bool:
        try:
            self.finish()
        except Violation:
            return True
        return False

    def finish(self) -> None:
        """Raise what went wrong, if anything did; a hang is reported with the calls that led to it."""
        self.fails_or_looks_stuck()
        self.call.result("\n".join(["the last call of this sequence to return:", *self._lines]))

    def _play(self, steps: tuple[Step, ...]) -> None:
        self._check_sizes()
        for letter, (name, key, indices, nbytes) in zip(string.ascii_lowercase, steps, strict=False):
            whole = indices == tuple(range(self._model.components)) or not self._trial.claims("partial")
            count = self._model.components if whole else len(indices)
            words = " ".join([letter * nbytes, letter.upper(), letter * 2][:count])
            args = {"put": (key or 0, words), "get": (key,), "peek": (key or 0,), "clear": ()}[name]
            self._do(name, args if whole or name == "clear" else (*args, indices))
        self._fill_the_rest()

    def _fill_the_rest(self) -> None:
        """Take what is whole, then put as much as must fit: room that has leaked shows here."""
        for _ in self._state.complete:
            self._do("get", (None,))
        others = self._model.components - 1
        free = self._model.memory_limit - self._state.nbytes() - others
        for key in range(100, 100 + max(self._model.capacity, 1)):
            self._do("put", (key, "z" * max(free, 1) + " z" * others))

    def _do(self, name: str, args: tuple[Any, ...]) -> None:
        outcomes = self._model.outcomes(self._state, name, args)
        if not self._is_settled(name, args, outcomes):
            return
        options = {} if outcomes else {"timeout": 0}
        self._lines.append(spelled(name, *args) + ("" if outcomes else " with timeout=0"))
        try:
            result = getattr(self._staging, name)(*args, **options)
        except Exception as error:
            kinds = [kind for kind in (ValueError, TimeoutError) if isinstance(error, kind)]
            result = Raised((*kinds, type(error))[0].__name__, str(error))
        self._lines[-1] += "" if result is None else f" -> {result!r}"
        allowed = dict(outcomes or [(TIMED_OUT, self._state)])
        self._expect(result in allowed, " or ".join(map(repr, allowed)), f"{result!r}")
        self._state = allowed[result]
        self._check_sizes()

    def _is_settled(self, name: str, args: tuple[Any, ...], outcomes: Outcomes) -> bool:
        """Whether the contract says what this call does, and it can be made without waiting."""
        if not outcomes:
            return self._strict and self._trial.claims("timeout")
        if name == "get" and args[0] is None:  # one that meets a half-taken entry may raise or pass it by
            outcomes = replace(self._model, order="any").outcomes(self._state, name, args)
            return all(result != REFUSED for result, _ in outcomes)
        if outcomes[0][0] != REFUSED:
            return True
        if name == "put":  # a clash on a full map may be seen before the wait or after it
            nbytes = self._state.nbytes() + len(args[1].replace(" ", ""))
            is_full = len(self._state.complete) >= self._model.capacity > 0
            if is_full or nbytes > self._model.memory_limit > 0:
                return False
        return self._strict

    def _check_sizes(self) -> None:
        for name in ("size", "incomplete_size")[: 1 + self._trial.claims("partial")]:
            [(expected, _)] = self._model.outcomes(self._state, name, ())
            if (seen := getattr(self._staging, name)()) != expected:
                self._lines.append(f"{name}() -> {seen}")
                self._expect(False, str(expected), str(seen))

    def _expect(self, holds: bool, expected: str, seen: str) -> None:
        if not holds:
            raise Violation(
                f"the last call of this sequence to give {expected}", seen, "\n".join(self._lines)
            )


def _cases(trial: Trial, strict: bool) -> Any:
    from hypothesis import strategies

    def claimed(capability: str, *choices: Any) -> tuple[Any, ...]:
        return choices if trial.claims(capability) else ()

    names = ["put", "put", "put", "get", "get", *claimed("keyed", "peek"), *claimed("clear", "clear")]

    def steps(components: int) -> Iterator[Step]:
        whole = tuple(range(components))
        parts = [(0,), (1,), (1, 0)] if components == 2 else [(0,), (1,), (2, 1), (0, 2)]
        for name in names:
            for key in (None, 0, 1, -1) if name != "get" or trial.claims("keyed") else (None,) * 4:
                for indices in [whole, whole, *(parts if components > 1 else ())]:
                    yield from ((name, key, indices, nbytes) for nbytes in (1, 3, 7))

    def case(components: int) -> Any:
        # Which of two entries that arrived in parts is the older is left open.
        unordered = "oldest" if strict and (components == 1 or not trial.claims("partial")) else "any"
        model = strategies.builds(
            StagingModel,
            strategies.just(components),
            strategies.sampled_from([0, 1, 2, 3]),
            strategies.sampled_from([0, *claimed("memory_limit", 8, 14)]),
            strategies.sampled_from([unordered, *claimed("ordered", "smallest")]),
        )
        # Lists of lists, because Hypothesis keeps each list short.
        bursts = strategies.lists(strategies.sampled_from(list(steps(components))), min_size=1, max_size=8)
        script = strategies.lists(bursts, max_size=6).map(lambda lists: tuple(itertools.chain(*lists)))
        return strategies.builds(_Case, model, script)

    return strategies.one_of([case(components) for components in (1, 2, 3)])


def _suspects(trial: Trial, strict: bool, fails: Callable[[_Run], bool]) -> list[_Run]:
    """The runs that `fails` held for, the shortest first."""
    import hypothesis
    from hypothesis.configuration import set_hypothesis_home_dir

    set_hypothesis_home_dir(trial.folder)
    verdicts: dict[_Case, bool] = {}  # Hypothesis needs the same answer each time it asks
    suspects: dict[_Case, _Run] = {}
    enough = Deadline(None if trial.full else trial.patience / 2)  # only a slow implementation meets it

    def is_failure(case: _Case) -> bool:
        nonlocal enough
        if case not in verdicts:
            if enough.expired():
                raise _OutOfTime
            verdicts[case] = fails(run := _Run(trial, case, strict))
            if verdicts[case]:
                suspects[case] = run
            if verdicts[case] and sum(verdicts.values()) == 1:
                enough = Deadline(trial.patience / 4)
        return verdicts[case]

    settings = hypothesis.settings(max_examples=5_000 if trial.full else 300, database=None, deadline=None)
    with contextlib.suppress(hypothesis.errors.NoSuchExample, _OutOfTime):
        hypothesis.find(
            _cases(trial, strict), is_failure, settings=settings, random=random.Random(trial.seed)
        )
    return [suspects[case] for case in sorted(suspects, key=lambda case: len(case.steps))]


def _compare_with_model(trial: Trial, strict: bool) -> None:
    """A hang is too slow to prove for every candidate, so a call that looks stuck counts while shrinking.

    Only the smallest case is then waited for. If it was merely slow and no other went wrong,
    the search starts again and waits.
    """
    for fails in (_Run.fails_or_looks_stuck, _Run.fails):
        suspects = _suspects(trial, strict, fails)
        if not suspects:
            return
        for run in suspects:  # the runs themselves, since a wrong answer need not come again
            if run is suspects[0] or run.call.finished:
                run.finish()


@check("staging.sequences-lose-nothing", "safety")
def sequences_lose_nothing(trial: Trial) -> None:
    """In any sequence of valid calls that need not wait, each returns what a plain model does, in any order."""
    _compare_with_model(trial, strict=False)


@check("staging.sequences-match-the-model", "behaviour", needs=["keyed"])
def sequences_match_the_model(trial: Trial) -> None:
    """Any sequence of calls, refused and timed-out ones included, gives the results of a plain model."""
    _compare_with_model(trial, strict=True)
