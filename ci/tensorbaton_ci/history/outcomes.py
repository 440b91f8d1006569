"""The newest result of each check or test, out of many runs that may each hold only some of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from tensorbaton_ci.runs import BEST_FIRST, CheckRun
from tensorbaton_conformance.results import Result, Status


@dataclass(frozen=True)
class Cell:
    """The result that stands for one check or test, the run that gave it, and what changed, in words."""

    check: Result
    run: CheckRun
    was: Status | None = None
    remark: str = ""

    @property
    def change(self) -> str:
        if self.remark or self.was in (None, self.check.status):
            return self.remark
        return "was skipped" if self.run.is_junit and self.was is Status.NOT_RUN else f"was {self.was}"

    @property
    def is_notable(self) -> bool:
        check = self.check
        return check.status.is_failure or check.status is Status.KNOWN or check.undecided or bool(self.change)


@dataclass(frozen=True)
class Column:
    """One implementation's checks, or the project's tests. `run` is the newest run."""

    subject: str
    run: CheckRun
    cells: Mapping[str, Cell]
    dropped: Sequence[str]
    errors: Sequence[str]
    complaints: Sequence[str]

    def counts(self) -> dict[Status, int]:
        found = Counter(cell.check.status for cell in self.cells.values())
        return {status: found[status] for status in Status if found[status]}

    @property
    def not_offered(self) -> list[str]:
        checks = [cell.check for cell in self.cells.values()]
        offered = {check.contract for check in checks if check.status is not Status.UNSUPPORTED}
        return list(dict.fromkeys(check.contract for check in checks if check.contract not in offered))


class _Entry(NamedTuple):
    """The worst result of one check in one batch of runs."""

    time: datetime
    check: Result
    run: CheckRun
    passed: bool

    @property
    def settles(self) -> bool:
        """Whether it may replace a failure. A test that a complete run skips is skipped on purpose."""
        return self.check.status is not Status.NOT_RUN or (self.run.is_junit and self.run.complete)


class Outcomes:
    """Takes one subject's runs in any order, and keeps at most three results of each check."""

    def __init__(self) -> None:
        self._runs: list[CheckRun] = []
        self._entries: defaultdict[str, list[_Entry]] = defaultdict(list)

    def add(self, run: CheckRun) -> None:
        self._runs.append(bare := replace(run, checks=()))
        for check in run.checks:
            self._enter(_Entry(run.time, check, bare, check.status is Status.PASSED))

    def absorb(self, other: "Outcomes") -> None:
        self._runs += other._runs
        for entries in other._entries.values():
            for entry in entries:
                self._enter(entry)

    def _enter(self, entry: _Entry) -> None:
        entries = self._entries[entry.check.id]
        for twin in [one for one in entries if one.run.batch == entry.run.batch]:
            entries.remove(twin)
            worse = max(twin, entry, key=lambda one: (BEST_FIRST.index(one.check.status), one.time))
            entry = worse._replace(time=max(twin.time, entry.time), passed=twin.passed or entry.passed)
        entries.insert(0, entry)
        entries.sort(key=lambda one: one.time, reverse=True)
        entries[2:] = [one for one in entries[2:] if one.settles][:1]

    def column(self, subject: str) -> Column:
        runs = sorted(self._runs, key=lambda run: run.time, reverse=True)
        # The newest complete run, and the newest one of another batch before it.
        complete = next((run for run in runs if run.complete), None)
        before = complete and next(
            (run for run in runs if run.complete and run.batch != complete.batch), None
        )
        cells, dropped, current = {}, [], {runs[0].batch}
        for id, entries in self._entries.items():
            newest = entries[0]
            if complete and newest.run.batch != complete.batch and newest.time < complete.time:
                just_gone = before is None or newest.run.batch == before.batch or newest.time > before.time
                if just_gone and newest.check.status.ran and newest.check.contract:
                    dropped.append(id)
            elif not self._collected_since(newest):
                cells[id] = _cell(entries, is_new=bool(before and newest.time > before.time))
                current.add(newest.run.batch)
        # What spoilt a run stands for as long as one of its results does.
        standing = [run for run in runs if run.batch in current]
        errors = (
            f"{run.path.name}: {run.error}" if run.is_junit else run.error for run in standing if run.error
        )
        complaints = (line for run in standing for line in run.complaints)
        return Column(subject, runs[0], cells, dropped, _distinct(errors), _distinct(complaints))

    def _collected_since(self, entry: _Entry) -> bool:
        """A module that failed to be collected never passes under that name. Its tests appear instead."""
        if not entry.run.is_junit or entry.check.contract:
            return False
        inside = (f"{entry.check.id}::", f"{entry.check.id}.")
        later = (entries[0] for id, entries in self._entries.items() if id.startswith(inside))
        return any(one.time > entry.time and one.run.batch != entry.run.batch for one in later)


def _cell(entries: list[_Entry], is_new: bool) -> Cell:
    newest, *older = entries
    settled = next((entry for entry in entries if entry.settles), newest)
    if settled is not newest and (settled.check.status.is_failure or settled.check.status is Status.KNOWN):
        return Cell(settled.check, settled.run, remark="not run since")
    remark = "new" if is_new and not older else ""
    if newest.passed and newest.check.status.is_failure:
        remark = "passed in another run"
    return Cell(newest.check, newest.run, older[0].check.status if older else None, remark)


def _distinct(lines: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(lines))
