"""What a dependency engine must do, said without threads. A variable is a letter."""

import graphlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from ..histories import History, Operation, Raised

Fault: TypeAlias = tuple[str, str]  # what was expected, and what was seen


@dataclass(frozen=True)
class Access:
    reads: str = ""
    writes: str = ""

    def conflicts_with(self, other: "Access") -> bool:
        mine, theirs = set(self.writes), set(other.writes)
        return bool(mine & {*other.reads, *theirs} or theirs & set(self.reads))

    def __repr__(self) -> str:
        return f"reads=[{', '.join(self.reads)}], writes=[{', '.join(self.writes)}]"


def _began_before_the_end(operation: Operation, of: Operation) -> bool:
    return not of.precedes(operation)


class EngineModel:
    """Judges a whole history of `push(name, access)`, `run(name)`, `wait(letter)`, `wait_all()` and `close()`.

    A run that fails has its name in the message of its result. A wait with a timeout has that as its last argument.
    `lasting`: a failure is raised by every wait for it. `strict`: all that the manual says holds.
    """

    def __init__(self, history: History, lasting: bool, strict: bool) -> None:
        self._lasting, self._strict = lasting, strict
        self._all_pushes = {one.args[0]: one for one in history if one.name == "push"}
        self._pushes = {name: one for name, one in self._all_pushes.items() if one.result is None}
        self._access: dict[str, Access] = {name: one.args[1] for name, one in self._all_pushes.items()}
        self._all_runs = [one for one in history if one.name == "run"]
        self._runs = {one.args[0]: one for one in self._all_runs}
        self._waits = [one for one in history if one.name in ("wait", "wait_all", "close")]
        self._reports = [one for one in self._waits if isinstance(one.result, Raised) and not _timed_out(one)]
        self._failed = [name for name, run in self._runs.items() if isinstance(run.result, Raised)]
        self._spoilt = list(self._failed)  # and those that were skipped because of them
        for cause in self._spoilt:
            self._spoilt += [
                name
                for name, push in self._pushes.items()
                if name not in self._runs and name not in self._spoilt and self._meets_mark(name, cause)
                if not push.precedes(self._all_pushes[cause])
            ]

    def fault(self) -> Fault | None:
        return next(itertools.chain(self._once(), self._order(), self._waiting(), self._failures()), None)

    def _meets_mark(self, name: str, cause: str) -> bool:
        return bool(set(self._access[cause].writes) & {*self._access[name].reads, *self._access[name].writes})

    def _is_closing(self, during: Operation) -> bool:
        closes = (one for one in self._waits if one.name == "close" and one is not during)
        return any(_began_before_the_end(close, during) for close in closes)

    def _once(self) -> Iterator[Fault]:
        for name, push in self._all_pushes.items():
            runs = sum(run.args[0] == name for run in self._all_runs)
            if not isinstance(push.result, Raised):
                if runs > 1 or (not runs and name not in self._spoilt):
                    yield f"{name} to run once", f"it ran {runs} times"
            elif not self._is_closing(push):
                yield f"the push of {name} to return", f"it {push.result!r}: {push.result.message}"
            elif runs:
                yield f"{name} not to run, since its push raised", "it ran"

    def _order(self) -> Iterator[Fault]:
        """One order of the pushes must agree with the order of the calls, and with that of conflicting runs."""
        earlier: dict[str, set[str]] = {name: set() for name in self._runs}
        for (first, one), (second, other) in itertools.permutations(self._runs.items(), 2):
            conflict = self._access[first].conflicts_with(self._access[second])
            if conflict and one.start < other.start and not one.precedes(other):
                yield f"{first} and {second} to run one at a time", "they overlapped"
            if self._all_pushes[first].precedes(self._all_pushes[second]) or (
                conflict and one.precedes(other)
            ):
                earlier[second].add(first)
        try:
            graphlib.TopologicalSorter(earlier).prepare()
        except graphlib.CycleError as error:
            names = ", ".join(sorted(set(error.args[1])))
            yield "operations that conflict to run in the order of their pushes", f"no order explains {names}"

    def _covered(self, wait: Operation) -> list[str]:
        return [
            name
            for name, push in self._pushes.items()
            if wait.name == "close" or push.precedes(wait)
            if wait.name != "wait" or wait.args[0] in self._access[name].writes
        ]

    def _waiting(self) -> Iterator[Fault]:
        for wait in self._waits:
            if wait.result is None or (wait.name == "close" and not self._is_closing(wait)):
                for name in self._covered(wait):
                    run = self._runs.get(name)
                    if run is not None and not (run.end and wait.end and run.end < wait.end):
                        yield f"{_spelt(wait)} to wait for {name}", f"it ended before {name} had finished"
            if wait in self._reports and not (self._is_closing(wait) or self._may_report(wait)):
                yield f"{_spelt(wait)} to return", f"it {wait.result!r}: {wait.result.message}"

    def _may_report(self, wait: Operation) -> bool:
        if not self._strict and _has_timeout(wait):
            return True  # whatever its class
        marks = (wait.args[0] in self._access[name].writes for name in self._spoilt)
        has_failed = any(_began_before_the_end(self._runs[name], wait) for name in self._failed)
        return has_failed and (wait.name != "wait" or any(marks))

    def _was_reported(self, by_the_end_of: Operation) -> bool:
        return any(_began_before_the_end(report, by_the_end_of) for report in self._reports)

    def _failures(self) -> Iterator[Fault]:
        for wait in self._waits:
            spoilt = [name for name in self._covered(wait) if name in self._spoilt]
            insists = wait.name == "wait" and self._lasting
            if spoilt and wait.result is None and (insists or not self._was_reported(wait)):
                yield f"{_spelt(wait)} to raise, since {spoilt[0]} failed or was skipped", "it returned"
        for cause, name in itertools.product(self._spoilt, self._runs):
            if self._had_to_be_skipped(name, cause):
                yield f"{name} to be skipped, since {cause} failed or was skipped", "it ran"
        told = {name for name in self._failed if any(name in one.result.message for one in self._reports)}
        if self._strict and told and (untold := set(self._failed) - told):
            yield "every failure to come out of some wait or close", f"that of {min(untold)} did not"

    def _had_to_be_skipped(self, name: str, cause: str) -> bool:
        push, run = self._all_pushes[cause], self._runs.get(cause)
        if not (push.precedes(self._all_pushes[name]) or (run and run.precedes(self._runs[name]))):
            return False
        if self._strict and self._lasting:
            return self._meets_mark(name, cause)
        overwritten = {
            letter
            for other in self._runs.keys() - {name, cause}
            if not self._all_pushes[other].precedes(push)
            for letter in self._access[other].writes
        }
        marked = set(self._access[cause].writes) & set(self._access[name].reads) - overwritten
        return bool(marked) and (self._lasting or not self._was_reported(self._runs[name]))


def _has_timeout(wait: Operation) -> bool:
    return len(wait.args) > (wait.name == "wait")


def _timed_out(wait: Operation) -> bool:
    return _has_timeout(wait) and wait.result == Raised("TimeoutError")


def _spelt(wait: Operation) -> str:
    return f"{wait.thread}'s {wait.name}({', '.join(map(repr, wait.args))})"
