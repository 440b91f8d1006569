"""What a comparison of old and new timings concludes, whether they were stored or just measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from tensorbaton_conformance.results import ExitStatus

PLAINLY_SLOWER = 1.5
"""A case that measures so much slower never passes for want of a verdict."""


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
class Growth:
    """The seconds that one call of a case spends in one function, before and after."""

    function: str
    place: str
    old: float
    new: float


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
    detectable: float | None = None
    """The smallest slowdown, as a fraction, that the gate would have caught 9 times in 10."""
    rounds: int = 0
    calls: int = 0
    """The most that the gate made in one process. A stall that is rarer may have gone unseen."""
    grew: Sequence[Growth] = ()

    @property
    def judged(self) -> bool:
        return self.verdict in (SpeedVerdict.SLOWER, SpeedVerdict.FASTER, SpeedVerdict.SAME)

    @property
    def suspect(self) -> bool:
        """Whether it has no verdict, and yet measured far slower."""
        if self.judged or not (self.old and self.new):
            return False
        ratio = max(self.new / self.old, self.estimate.ratio if self.estimate else 0)
        return round(ratio, 9) >= PLAINLY_SLOWER


@dataclass(frozen=True)
class Comparison:
    """`old` and `new` say where each side came from; `warnings` are shown with every rendering."""

    old: str
    new: str
    cases: Sequence[CaseComparison]
    warnings: Sequence[str] = ()
    allow_missing: bool = False
    undecided: bool = False
    """Whether a case that was to be judged failed on the old side."""

    def fails(self, case: CaseComparison) -> bool:
        return case.verdict in (SpeedVerdict.FAILED, SpeedVerdict.SLOWER) or (
            case.verdict is SpeedVerdict.MISSING and not self.allow_missing
        )

    @property
    def doubt(self) -> str:
        """Why this comparison cannot say that all is well, even if no case fails; or an empty string."""
        if suspects := [case.id for case in self.cases if case.suspect]:
            return (
                f"{', '.join(suspects)} measured at least {PLAINLY_SLOWER}x slower, and could not be judged"
            )
        if not any(case.judged for case in self.cases):
            return "no case could be judged"
        return "a case failed on the old side, and could not be judged" if self.undecided else ""

    @property
    def exit_status(self) -> int:
        if any(map(self.fails, self.cases)):
            return ExitStatus.FAILED
        return ExitStatus.UNDECIDED if self.doubt else ExitStatus.OK
