"""What the rounds so far say about one case, and whether that is enough."""

import math
import statistics
from dataclasses import dataclass, field

from tensorbaton_benchmarks.case import Case
from tensorbaton_benchmarks.timing import Timings

from ..verdicts import CaseComparison, Estimate, Verdict

FEWEST_ROUNDS = 3
ROUNDS_TO_ACCUSE = 10
MOST_ROUNDS = 24
_TRIMMED = 0.2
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
    old_failure: str = ""
    new_failure: str = ""
    offered_by_old: bool = True
    offered_by_new: bool = True

    @property
    def ratios(self) -> list[float]:
        """One per round, so that each comes from a pair of processes of its own."""
        return [_typical(new) / _typical(old) for old, new in zip(self.old, self.new, strict=False)]

    @property
    def settled(self) -> bool:
        if self.old_failure or self.new_failure:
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
        if self.new_failure:
            return CaseComparison(self.case.id, Verdict.MISSING, old, note=f"new: {self.new_failure}")
        if self.old_failure:
            verdict = Verdict.INCOMPARABLE if self.offered_by_old else Verdict.ADDED
            return CaseComparison(self.case.id, verdict, new=new, note=f"old: {self.old_failure}")
        found = estimate(self.ratios)
        return CaseComparison(self.case.id, found.verdict(self.threshold), old, new, found, self.threshold)


def _typical(timings: Timings) -> float:
    return statistics.median(timings.samples)
