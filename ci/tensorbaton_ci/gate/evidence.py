"""What the rounds so far say about one case, and whether that is enough."""

import math
import statistics
from dataclasses import dataclass, field

from tensorbaton_benchmarks.case import Case
from tensorbaton_benchmarks.timing import Timings
from tensorbaton_conformance.results import Outcome, Status

from ..verdicts import CaseComparison, Estimate, SpeedVerdict

FEWEST_ROUNDS = 3
ROUNDS_TO_ACCUSE = 10
MOST_ROUNDS = 24
_TRIMMED = 0.2
_PASSED = Outcome(Status.PASSED)
# Student's t, two-sided at 95%, by degrees of freedom from 2.
_STUDENT = (4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18, 2.16, 2.14, 2.13)


def estimate(ratios: list[float]) -> Estimate:
    """The trimmed mean of the logarithms, with Yuen's interval: a few disturbed rounds move neither."""
    logs = sorted(map(math.log, ratios))
    cut = int(_TRIMMED * len(logs))
    kept = logs[cut : len(logs) - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    error = math.sqrt(statistics.variance(winsorised) * (len(logs) - 1) / (len(kept) * (len(kept) - 1)))
    centre, margin = statistics.fmean(kept), error * _STUDENT[min(len(kept) - 3, len(_STUDENT) - 1)]
    return Estimate(math.exp(centre), math.exp(centre - margin), math.exp(centre + margin))


@dataclass
class Evidence:
    case: Case
    threshold: float
    old: list[Timings] = field(default_factory=list)
    new: list[Timings] = field(default_factory=list)
    last_old: Outcome = _PASSED
    last_new: Outcome = _PASSED

    def add_round(self, old: Outcome, new: Outcome) -> None:
        self.last_old, self.last_new = old, new
        for timings, outcome in ((self.old, old), (self.new, new)):
            if outcome.status is Status.PASSED:
                timings.append(outcome.value)

    @property
    def offered_by_old(self) -> bool:
        return self.last_old.status.ran

    @property
    def offered_by_new(self) -> bool:
        return self.last_new.status.ran

    @property
    def ratios(self) -> list[float]:
        """One per round, so that each comes from a pair of processes of its own."""
        return [_typical(new) / _typical(old) for old, new in zip(self.old, self.new, strict=False)]

    @property
    def settled(self) -> bool:
        if {self.last_old.status, self.last_new.status} != {Status.PASSED}:
            return True
        ratios, limit = self.ratios, 1 + self.threshold
        if not FEWEST_ROUNDS <= len(ratios) < MOST_ROUNDS:
            return len(ratios) >= MOST_ROUNDS
        found = estimate(ratios)
        if 1 / limit < found.low and found.high < limit:
            return True
        return len(ratios) >= ROUNDS_TO_ACCUSE and (found.low > limit or found.high < 1 / limit)

    def conclusion(self) -> CaseComparison:
        old, new = (statistics.median(map(_typical, side)) if side else None for side in (self.old, self.new))
        if self.last_new.status is not Status.PASSED:
            verdict = SpeedVerdict.FAILED if self.offered_by_new else SpeedVerdict.MISSING
            return CaseComparison(self.case.id, verdict, old, note=f"new: {_in_words(self.last_new)}")
        if self.last_old.status is not Status.PASSED:
            verdict = SpeedVerdict.INCOMPARABLE if self.offered_by_old else SpeedVerdict.ADDED
            return CaseComparison(self.case.id, verdict, new=new, note=f"old: {_in_words(self.last_old)}")
        found = estimate(self.ratios)
        return CaseComparison(self.case.id, found.verdict(self.threshold), old, new, found, self.threshold)


def _in_words(outcome: Outcome) -> str:
    expected = f"expected {outcome.expected}; seen: " if outcome.status.is_failure else ""
    return f"{outcome.status}; {expected}{outcome.seen}"


def _typical(timings: Timings) -> float:
    return statistics.median(timings.samples)
