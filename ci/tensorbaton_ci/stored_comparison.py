"""Compares two stored runs.

Each side is one process, and its rounds say little about how far the next process would land from
it. So an interval here is far wider than the rounds alone suggest; `_estimate` says by what.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tensorbaton import FormatError
from tensorbaton_ci.policy import Policy
from tensorbaton_ci.reading import read_run
from tensorbaton_ci.runs import BenchRun, TimedCase
from tensorbaton_ci.verdicts import CaseComparison, Comparison, Estimate, SpeedVerdict

# All in natural logarithms of ratios.
_BETWEEN_RUNS = 0.12
_BETWEEN_CONTENDED_RUNS = 0.30
_ASSUMED_SPREAD = 0.2  # for a case with too few rounds to have quartiles
_MOST_SCATTER = math.log(1.6)
_MOST_EXCUSED = math.log(2.5)
_WIDEST_MARGIN = math.log(2.5)

_ENOUGH_ROUNDS = 4
_ENOUGH_CASES = 8
_MISSING = "the new run lacks cases. Renamed: add [tool.tensorbaton.aliases]. Removed: pass --allow-missing"


def read_timings(path: Path) -> BenchRun:
    """A run that is fit to be compared."""
    run = read_run(path)
    if not isinstance(run, BenchRun):
        raise FormatError(f"{path}: a check file, which has no benchmarks; `tensorbaton report` shows it")
    if run.flaw:
        raise ValueError(f"{path}: {run.flaw}")
    return run


def compare_runs(
    old: BenchRun,
    new: BenchRun,
    policy: Policy,
    *,
    across_machines: bool = False,
    allow_missing: bool = False,
) -> Comparison:
    qualify = any(len({case.subject for case in run.cases}) > 1 for run in (old, new))
    before, after = _by_name(old, policy, qualify), _by_name(new, policy, qualify)
    pairs = {key: (before[key], after[key]) for key in before if key in after}
    scatter = {
        contended: _scatter([pair for pair in pairs.values() if pair[1].contended == contended])
        for contended in (False, True)
    }
    comparable = across_machines or old.machine == new.machine
    failed = {(new.subject if qualify else "", one.id): one for one in new.failures}
    cases = []
    for key in dict.fromkeys([*before, *after, *failed]):
        label = ": ".join(filter(None, key))
        if key in failed:
            cases.append(
                CaseComparison(label, SpeedVerdict.FAILED, note=f"{failed[key].status}; {failed[key].seen}")
            )
        elif key not in after:
            cases.append(CaseComparison(label, SpeedVerdict.MISSING, old=before[key].median))
        elif key not in before:
            cases.append(CaseComparison(label, SpeedVerdict.ADDED, new=after[key].median))
        else:
            was, now = pairs[key]
            estimate = _estimate(was, now, scatter[now.contended])
            threshold = policy.threshold(key[1], now.contended)
            verdict, note = estimate.verdict(threshold), "" if was.id == now.id else f"was {was.id}"
            if was.ranks != now.ranks:
                verdict, note = SpeedVerdict.INCOMPARABLE, f"ran on {was.ranks} ranks, and now on {now.ranks}"
            elif not comparable:
                verdict = SpeedVerdict.INCOMPARABLE
            cases.append(CaseComparison(label, verdict, was.median, now.median, estimate, threshold, note))
    warnings = _warnings(old, new, comparable)
    if before.keys() - pairs.keys() - failed.keys() and not allow_missing:
        warnings.append(_MISSING)
    return Comparison(_origin(old), _origin(new), cases, warnings, allow_missing)


def machine_difference(old: BenchRun, new: BenchRun) -> str:
    return f"the runs come from different machines: old is {old.machine}; new is {new.machine}"


def _by_name(run: BenchRun, policy: Policy, qualify: bool) -> dict[tuple[str, str], TimedCase]:
    """Where each run timed one implementation, the two are compared even if they are different ones."""
    cases = policy.renamed_cases(run.cases)
    return {(subject if qualify else "", name): case for (subject, name), case in cases.items()}


def _estimate(old: TimedCase, new: TimedCase, scatter: float) -> Estimate:
    shift = math.log(new.median / old.median)
    # A busy machine moves the median but spares the fastest rounds, and moves the peers as well.
    # The interval reaches to both readings, though neither can excuse a very large shift.
    readings = [shift, math.log(new.q1 / old.q1 if new.contended else new.minimum / old.minimum)]
    peers = {ratio.against: ratio.seconds for ratio in old.ratios}
    if drifts := [math.log(r.seconds / peers[r.against]) for r in new.ratios if r.against in peers]:
        readings.append(shift - sum(drifts) / len(drifts))
    low, high = max(min(readings), shift - _MOST_EXCUSED), min(max(readings), shift + _MOST_EXCUSED)

    spreads = [
        abs(math.log(case.q3 / case.q1)) if case.rounds >= _ENOUGH_ROUNDS else _ASSUMED_SPREAD
        for case in (old, new)
    ]
    margin = math.hypot(
        max(_BETWEEN_CONTENDED_RUNS if new.contended else _BETWEEN_RUNS, scatter),
        # What unsettles the rounds of one run also unsettles whole runs.
        0.75 * sum(spreads) / 2,
        # The 99% sampling error of each median: 2.58 x 1.253 / 1.349 of the spread over root n.
        *(2.4 * spread / math.sqrt(case.rounds) for spread, case in zip(spreads, (old, new), strict=True)),
    )
    # Rounds that were pre-empted can make a spread of any size, which must not hide a plain slowdown.
    margin = min(margin, _WIDEST_MARGIN)
    return Estimate(math.exp(shift), math.exp(low - margin), math.exp(high + margin))


def _scatter(pairs: Sequence[tuple[TimedCase, TimedCase]]) -> float:
    """How far cases move between these two runs for no reason, judged by how all of them moved.

    This is the Qn scale of Rousseeuw and Croux, which stays small when a real change moves a few
    cases, half of them or all of them together.
    """
    if len(pairs) < _ENOUGH_CASES:
        return 0.0
    sample = pairs[:: math.ceil(len(pairs) / 500)]
    shifts = np.log([new.median / old.median for old, new in sample])
    gaps = np.abs(np.subtract.outer(shifts, shifts))[np.triu_indices(len(shifts), 1)]
    return min(4 * 2.22 * float(np.quantile(gaps, 0.25)), _MOST_SCATTER)


def _origin(run: BenchRun) -> str:
    commit = run.commit[:10] + (" with uncommitted changes" if run.commit and run.dirty else "")
    subjects = dict.fromkeys(case.subject for case in run.cases)
    return f"{run.path} ({', '.join(filter(None, [*subjects, commit, f'{run.time:%Y-%m-%d %H:%M} UTC']))})"


def _warnings(old: BenchRun, new: BenchRun, comparable: bool) -> list[str]:
    if old.machine != new.machine:
        advice = "" if comparable else ". There is no comparable baseline, so no case is judged"
        return [machine_difference(old, new) + advice]
    warnings = []
    if old.host != new.host:
        warnings.append(f"the runs come from different machines of one kind: {old.host!r} and {new.host!r}")
    if old.python_version != new.python_version:
        warnings.append(f"Python changed from {old.python_version} to {new.python_version}")
    return warnings
