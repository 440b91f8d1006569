"""Everything that a set of run files says, for the dashboard and the exports."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tensorbaton_ci.history.outcomes import Column, Outcomes
from tensorbaton_ci.history.series import Series, SeriesCollector
from tensorbaton_ci.history.store import record_name
from tensorbaton_ci.output.text import printable
from tensorbaton_ci.policy import Policy
from tensorbaton_ci.reading import read_runs
from tensorbaton_ci.runs import BenchRun, CheckRun, UnfitRun
from tensorbaton_ci.verdicts import CaseComparison, SpeedVerdict
from tensorbaton_conformance.results import Result
from tensorbaton_conformance.settings import load_settings

# A slowdown or a machine older than this many runs stays in the trends, but no longer asks for attention.
RECENT_RUNS = 100

CaseKey = tuple[str, str]
"""A subject and a case's id."""


class FailedCase(NamedTuple):
    result: Result
    run: BenchRun


class Gated(NamedTuple):
    """What the gate said of a case, in the run that holds the verdict."""

    case: CaseComparison
    run: BenchRun
    against: str
    """The old side, without the list of its files."""


@dataclass(frozen=True)
class Overview:
    columns: Sequence[Column]
    """The implementations that were checked."""
    tests: Column | None
    """The project's own tests."""
    check_run_count: int
    test_run_count: int
    bench_runs: Sequence[BenchRun]
    series: Sequence[Series]
    left_out: Sequence[str]
    """Files that add nothing: each entry names one, and the cause."""
    policy: Policy

    @property
    def all_columns(self) -> list[Column]:
        return [*filter(None, [self.tests]), *self.columns]

    @cached_property
    def case_groups(self) -> dict[CaseKey, str]:
        return {(one.key.subject, one.key.id): one.latest.group for one in self.series}

    @cached_property
    def failed_cases(self) -> dict[CaseKey, FailedCase]:
        """The benchmark cases that failed, and that no later run on that kind of machine has timed."""
        timed = {(one.key.machine, one.key.subject, one.key.id): one.positions[-1] for one in self.series}
        present = {(one.key.subject, one.key.id, at) for one in self.series for at in one.positions}
        failed: dict[CaseKey, FailedCase] = {}
        for position, run in enumerate(self.bench_runs):
            if run.complete:  # what it lacks has been removed
                failed = {
                    key: one
                    for key, one in failed.items()
                    if key[0] != run.subject or one.run.commit == run.commit or (*key, position) in present
                }
            for failure in run.failures:
                name = self.policy.current_name(failure.id)
                if timed.get((run.machine, run.subject, name), -1) <= position:
                    failed[run.subject, name] = FailedCase(failure, run)
        return failed

    @cached_property
    def current(self) -> list[Series]:
        """The series that are still being timed. A case that now fails has no timing to stand on."""
        failed = {(one.run.machine, *key) for key, one in self.failed_cases.items()}
        return [
            one
            for one in self.series
            if not one.commits_absent and (one.key.machine, one.key.subject, one.key.id) not in failed
        ]

    @cached_property
    def gates(self) -> list[BenchRun]:
        """Each subject's newest run of the gate."""
        return [*{run.subject: run for run in self.bench_runs[-RECENT_RUNS:] if run.gate}.values()]

    @cached_property
    def gated(self) -> dict[CaseKey, Gated]:
        """Each case's verdict from the gate: the newest, unless an earlier slowdown still stands."""
        verdicts: defaultdict[CaseKey, list[Gated]] = defaultdict(list)
        for run in self.bench_runs[-RECENT_RUNS:]:
            for case in run.gate.cases if run.gate else ():
                key = run.subject, self.policy.current_name(case.id)
                verdicts[key].append(Gated(case, run, run.gate.old.partition(": ")[0] if run.gate else ""))
        standing = {key: _standing(found) for key, found in verdicts.items()}
        return {
            key: one
            for key, one in standing.items()
            if verdicts[key][-1].case.verdict is not SpeedVerdict.MISSING or one.run in self.gates
        }


def _standing(verdicts: Sequence[Gated]) -> Gated:
    """To be as fast as the commit that got slower mends nothing, and neither does a verdict that could not tell."""
    standing, since = verdicts[0], 1.0
    for before, now in pairwise(verdicts):
        was, case = standing.case, now.case
        if (
            was.verdict is SpeedVerdict.SLOWER
            and was.estimate
            and case.verdict not in (was.verdict, SpeedVerdict.MISSING)
        ):
            builds_on_it = before.run.commit and not before.run.dirty and before.run.commit[:7] in now.against
            if builds_on_it and case.verdict is SpeedVerdict.FASTER and case.estimate:
                since *= case.estimate.ratio
            if (builds_on_it or not case.judged) and was.estimate.ratio * since > 1 + (was.threshold or 0):
                continue
        standing, since = now, 1.0
    return standing


def read_overview(paths: Iterable[Path]) -> Overview:
    """A bad file that was named is an error. One found in a folder is listed, and spoils nothing else."""
    named, policy = list(paths), Policy.from_settings(load_settings())
    collector, tests = SeriesCollector(policy), Outcomes()
    checks: dict[tuple[str, str], tuple[CheckRun, Outcomes]] = {}
    sources: defaultdict[str, set[str]] = defaultdict(set)
    seen, left_out = set[str](), list[str]()

    def leave_out(path: Path, error: Exception) -> None:
        if path in named and not isinstance(error, UnfitRun):
            raise error
        left_out.append(str(error))

    for _, run in read_runs(named, leave_out):
        if (name := record_name(run)) in seen:
            continue
        seen.add(name)
        sources[run.implementation].update(filter(None, [run.source]))
        if isinstance(run, BenchRun):
            collector.add(run)
        elif run.is_junit:
            tests.add(run)
        else:
            checks.setdefault((run.subject, run.source), (run, Outcomes()))[1].add(run)
    if not seen:
        raise ValueError(
            "; ".join(left_out) or f"no run files (*.json, *.xml) in {', '.join(map(str, named))}"
        )
    for message in left_out:
        print(f"Warning: left out {printable(message)}", file=sys.stderr)

    def distinct_name(implementation: str, source: str) -> str:
        return source if source and len(sources[implementation]) > 1 else implementation

    by_subject: defaultdict[str, Outcomes] = defaultdict(Outcomes)
    for first, outcomes in checks.values():
        renamed = replace(first, implementation=distinct_name(first.implementation, first.source))
        by_subject[renamed.subject].absorb(outcomes)
    subjects = sorted(by_subject, key=lambda subject: (subject.partition(" (")[0] != "reference", subject))
    columns = [by_subject[subject].column(subject) for subject in subjects]
    bench_runs, series = collector.finish(distinct_name)
    test_runs = sum("-tests-" in name for name in seen)
    check_runs = len(seen) - len(bench_runs) - test_runs
    own = tests.column("tests") if test_runs else None
    return Overview(columns, own, check_runs, test_runs, bench_runs, series, left_out, policy)
