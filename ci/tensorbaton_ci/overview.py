"""Everything that a set of run files says, for the dashboard and the exports."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from tensorbaton import FormatError
from tensorbaton_ci.history.series import Collector, Series
from tensorbaton_ci.history.store import record_name
from tensorbaton_ci.output.text import printable
from tensorbaton_ci.policy import Policy
from tensorbaton_ci.reading import read_run, run_files
from tensorbaton_ci.runs import BenchRun, CheckRun
from tensorbaton_conformance.results import Result, Status
from tensorbaton_conformance.settings import load_settings


@dataclass(frozen=True)
class Cell:
    """The newest result of one check, the run that gave it, and its status in the run before."""

    check: Result
    run: CheckRun
    was: Status | None
    is_new: bool

    @property
    def change(self) -> str:
        if self.is_new:
            return "new check"
        return "" if self.was in (None, self.check.status) else f"was {self.was}"

    @property
    def is_notable(self) -> bool:
        return self.check.status.is_failure or self.check.status is Status.KNOWN or bool(self.change)


@dataclass(frozen=True)
class Column:
    """One implementation's checks. `run` is its newest run, which may have been broken."""

    run: CheckRun
    cells: Mapping[str, Cell]
    dropped: Sequence[str]

    def counts(self, contract: str | None = None) -> dict[Status, int]:
        found = Counter(c.check.status for c in self.cells.values() if contract in (None, c.check.contract))
        return {status: found[status] for status in Status if found[status]}


@dataclass(frozen=True)
class Overview:
    columns: Sequence[Column]
    check_run_count: int
    bench_runs: Sequence[BenchRun]
    series: Sequence[Series]
    # Files that add nothing: each entry names one, and the cause.
    left_out: Sequence[str]

    def cells_of(self, check_id: str) -> list[Cell]:
        return [column.cells[check_id] for column in self.columns if check_id in column.cells]

    @cached_property
    def failed_cases(self) -> dict[tuple[str, str], Result]:
        """By subject and id, the benchmark cases that failed, and that no later run has timed."""
        timed = {
            (one.key.subject, one.key.id): one.positions[-1]
            for one in sorted(self.series, key=lambda one: one.positions[-1])
        }
        return {
            (run.failed_subject, failure.id): failure
            for position, run in enumerate(self.bench_runs)
            for failure in run.failures
            if timed.get((run.failed_subject, failure.id), -1) < position
        }

    @cached_property
    def current(self) -> list[Series]:
        """The series that are still being timed."""
        return [series for series in self.series if not series.commits_absent]


def read_overview(paths: Iterable[Path]) -> Overview:
    """A bad file that was named is an error. One found in a folder is listed, and spoils nothing else."""
    named = list(paths)
    collector = Collector(Policy.from_settings(load_settings()))
    check_runs: defaultdict[str, list[CheckRun]] = defaultdict(list)
    seen, left_out = set(), []
    for path in dict.fromkeys(run_files(named)):
        try:
            run = read_run(path)
        except (FormatError, OSError) as error:
            if path in named:
                raise
            left_out.append(str(error))
            continue
        if isinstance(run, BenchRun) and run.flaw:
            left_out.append(f"{path}: {run.flaw}")
        elif (name := record_name(run)) not in seen:
            seen.add(name)
            if isinstance(run, BenchRun):
                collector.add(run)
            else:
                check_runs[run.subject] = _still_telling([*check_runs[run.subject], run])
    if not seen:
        raise ValueError("; ".join(left_out) or f"no run files (*.json) in {', '.join(map(str, named))}")
    for message in left_out:
        print(f"Warning: left out {printable(message)}", file=sys.stderr)
    bench_runs, series = collector.finish()
    subjects = sorted(
        check_runs, key=lambda subject: (check_runs[subject][0].implementation != "reference", subject)
    )
    columns = [_column(check_runs[subject]) for subject in subjects]
    return Overview(columns, len(seen) - len(bench_runs), bench_runs, series, left_out)


def _still_telling(runs: list[CheckRun]) -> list[CheckRun]:
    """Newest first, with only the checks that are among the newest two runs of their contract.

    Contracts are taken one by one because `--only` lets a run cover some of them.
    """
    kept: list[CheckRun] = []
    covered: Counter[str] = Counter()
    for run in sorted(runs, key=lambda run: run.time, reverse=True):
        checks = [check for check in run.checks if covered[check.contract] < 2]
        covered.update({check.contract for check in checks})
        if checks or not kept:
            kept.append(replace(run, checks=checks))
    return kept


def _column(runs: Sequence[CheckRun]) -> Column:
    by_contract: defaultdict[str, dict[int, dict[str, Result]]] = defaultdict(lambda: defaultdict(dict))
    for age, run in enumerate(runs):
        for check in run.checks:
            by_contract[check.contract][age][check.id] = check
    cells, dropped = {}, []
    for by_age in by_contract.values():
        (age, newest), *older = by_age.items()
        earlier = older[0][1] if older else {}
        for check in newest.values():
            was = earlier[check.id].status if check.id in earlier else None
            cells[check.id] = Cell(check, runs[age], was, is_new=bool(earlier) and was is None)
        dropped += [check_id for check_id in earlier if check_id not in newest]
    return Column(runs[0], cells, dropped)
