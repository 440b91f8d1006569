"""What a comparison of old and new timings concludes, whether they were stored or just measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from tensorbaton_conformance.results import ExitStatus


class SpeedVerdict(StrEnum):
    """In the order of their claim on the reader."""

    FAILED = "failed"
    SLOWER = "slower"
    MISSING = "missing"
    NOISY = "too noisy"
    INCOMPARABLE = "not comparable"
    FASTER = "faster"
    ADDED = "new"
    SAME = "same"


@dataclass(frozen=True)
class Estimate:
    """New time over old time, and the interval that the true ratio is taken to lie in."""

    ratio: float
    low: float
    high: float

    def verdict(self, threshold: float) -> SpeedVerdict:
        """A change must pass the threshold, and its interval must rule out no change."""
        if self.ratio > 1 + threshold:
            return SpeedVerdict.SLOWER if self.low > 1 else SpeedVerdict.NOISY
        if self.ratio < 1 / (1 + threshold):
            return SpeedVerdict.FASTER if self.high < 1 else SpeedVerdict.NOISY
        # "Same" is a claim too, so it needs an interval that rules out a large change.
        large = 1 + 3 * threshold
        return SpeedVerdict.SAME if 1 / large <= self.low and self.high <= large else SpeedVerdict.NOISY


@dataclass(frozen=True)
class CaseComparison:
    """One case. Times are in seconds; a missing or new case has only one, and no estimate."""

    id: str
    verdict: SpeedVerdict
    old: float | None = None
    new: float | None = None
    estimate: Estimate | None = None
    threshold: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Comparison:
    """`old` and `new` say where each side came from; `warnings` are shown with every rendering."""

    old: str
    new: str
    cases: Sequence[CaseComparison]
    warnings: Sequence[str] = ()
    allow_missing: bool = False
    undecided: bool = False
    """Whether something that was to be judged could not be."""

    def fails(self, case: CaseComparison) -> bool:
        return case.verdict in (SpeedVerdict.FAILED, SpeedVerdict.SLOWER) or (
            case.verdict is SpeedVerdict.MISSING and not self.allow_missing
        )

    @property
    def exit_status(self) -> int:
        if any(map(self.fails, self.cases)):
            return ExitStatus.FAILED
        return ExitStatus.UNDECIDED if self.undecided else ExitStatus.OK
