"""Sorts the cases of many runs into series."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from tensorbaton_ci.history.steps import Step, final_jump, find_steps
from tensorbaton_ci.policy import Policy
from tensorbaton_ci.runs import BenchRun, Machine, TimedCase


class Key(NamedTuple):
    machine: Machine
    subject: str
    ranks: int
    id: str


@dataclass(frozen=True)
class Series:
    """The medians of one case, oldest first. `positions` index `runs`, which all series share."""

    key: Key
    runs: Sequence[BenchRun]
    positions: Sequence[int]
    medians: Sequence[float]
    latest: TimedCase
    threshold: float
    steps: Sequence[Step]
    # At how many later commits the case's neighbours were timed, and the case was not.
    commits_absent: int

    def run(self, index: int) -> BenchRun:
        return self.runs[self.positions[index]]

    def commit_range(self, step: Step) -> str:
        """As `git log` takes it; failing commits, the times of the two runs."""
        before, after = self.run(step.index - 1), self.run(step.index)
        if not (before.commit and after.commit):
            return f"{before.time:%Y-%m-%d %H:%M} to {after.time:%Y-%m-%d %H:%M} UTC"
        if before.commit == after.commit:
            return f"runs of the same commit, {after.commit[:10]}"
        return f"{before.commit[:10]}..{after.commit[:10]}"

    @property
    def standing_slowdowns(self) -> list[Step]:
        """The steps beyond the threshold that no later step has undone."""
        limit = 1 + self.threshold
        return [step for step in self.steps if min(step.after, self.steps[-1].after) > step.before * limit]

    @property
    def jump(self) -> float | None:
        """How much slower the newest run is, if that is unheard of but too recent to be a step."""
        return final_jump(self.medians[self.steps[-1].index if self.steps else 0 :], self.threshold)


def order(run: BenchRun) -> tuple[datetime, datetime]:
    """By commit first, so that timing an old commit again puts the point where it belongs."""
    return run.commit_time or run.time, run.time


class SeriesCollector:
    """Takes runs in any order. It keeps one number per case and run, and only the newest case whole."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._runs: list[BenchRun] = []
        # Both are by key and source, since only all runs together show whether a name is ambiguous.
        self._medians: defaultdict[tuple[Key, str], dict[int, float]] = defaultdict(dict)
        self._latest: dict[tuple[Key, str], tuple[tuple[datetime, datetime], TimedCase]] = {}

    def add(self, run: BenchRun) -> None:
        number, place = len(self._runs), order(run)
        self._runs.append(replace(run, cases=()))
        for (subject, name), case in self._policy.renamed_cases(run.cases).items():
            key = Key(run.machine, subject, case.ranks, name), run.source
            self._medians[key][number] = case.median
            if key not in self._latest or place >= self._latest[key][0]:
                self._latest[key] = place, case

    def finish(self, name: Callable[[str, str], str]) -> tuple[list[BenchRun], list[Series]]:
        """The runs in order, without their cases, and the series. `name` takes an implementation and its source."""
        all_medians: defaultdict[Key, dict[int, float]] = defaultdict(dict)
        newest: dict[Key, TimedCase] = {}
        for (stored, source), (_, case) in sorted(self._latest.items(), key=lambda item: item[1][0]):
            case = replace(case, implementation=name(case.implementation, source))
            key = stored._replace(subject=case.subject)
            all_medians[key] |= self._medians[stored, source]
            newest[key] = case
        numbers = sorted(range(len(self._runs)), key=lambda number: order(self._runs[number]))
        runs = [self._runs[number] for number in numbers]
        runs = [replace(run, implementation=name(run.implementation, run.source)) for run in runs]
        position_of = {number: position for position, number in enumerate(numbers)}

        # A run may cover one contract, test file or rank count; a case is absent only beside its like.
        def cohort(key: Key) -> tuple[object, ...]:
            file, colons, _ = key.id.partition("::")
            return key.machine, key.subject, key.ranks, newest[key].group, colons and file

        cohort_runs: defaultdict[tuple[object, ...], set[int]] = defaultdict(set)
        for key, by_run in all_medians.items():
            cohort_runs[cohort(key)].update(by_run)

        series = []
        for key, by_run in all_medians.items():
            positions = sorted(position_of[number] for number in by_run)
            medians = [by_run[numbers[position]] for position in positions]
            latest = newest[key]
            threshold = self._policy.threshold(key.id, latest.contended)
            later = (position_of[n] for n in cohort_runs[cohort(key)] if position_of[n] > positions[-1])
            absent = len({runs[at].commit or at for at in later} - {runs[positions[-1]].commit})
            steps = find_steps(medians, threshold / 2)
            series.append(Series(key, runs, positions, medians, latest, threshold, steps, absent))
        return runs, series
