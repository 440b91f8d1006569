"""What the rounds so far say about one case, and whether another could settle anything."""

import functools
import math
import statistics
from dataclasses import dataclass, field

import numpy as np

from ..verdicts import Estimate, SpeedVerdict

FEWEST_ROUNDS = 3
ROUNDS_TO_ACCUSE = 5
ROUNDS_TO_GIVE_UP = 8
MOST_ROUNDS = 30
_TRIMMED = 0.2
# One-sided chances. An accusation must hold for a suite of many cases, each of which is looked at many times.
_TO_ACCUSE, _TO_ACCUSE_AT_LAST = 0.00003, 0.0003
_SHOWN, _TO_STOP, _MISSED = 0.025, 0.05, 0.1


@functools.cache
def _student(tail: float, freedom: int) -> float:
    """The point beyond which Student's t has this chance. As an angle, its density is a power of the cosine."""
    edges = np.linspace(0, math.pi / 2, 4001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(1 - 2 * tail, mass / mass[-1], edges[1:]))


@dataclass(frozen=True)
class _Fit:
    """In natural logarithms of the ratio."""

    centre: float
    error: float
    rounds: int

    @staticmethod
    def of(ratios: list[float]) -> "_Fit":
        """The trimmed mean, with Yuen's standard error: a few disturbed rounds move neither."""
        logs, cut = sorted(map(math.log, ratios)), int(_TRIMMED * len(ratios))
        kept = logs[cut : len(logs) - cut]
        spread = statistics.variance([kept[0]] * cut + kept + [kept[-1]] * cut) * (len(logs) - 1)
        return _Fit(statistics.fmean(kept), math.sqrt(spread / (len(kept) * (len(kept) - 1))), len(logs))

    def margin(self, tail: float) -> float:
        return self.error * _student(tail, self.rounds - 2 * int(_TRIMMED * self.rounds) - 1)

    @property
    def chance(self) -> float:
        """The largest change that may be put down to noise."""
        return self.margin(_TO_ACCUSE if self.rounds < MOST_ROUNDS else _TO_ACCUSE_AT_LAST)

    def at_the_end(self) -> "_Fit":
        """What the most rounds would give, if they went on like these."""
        return _Fit(self.centre, self.error * math.sqrt(self.rounds / MOST_ROUNDS), MOST_ROUNDS)

    def estimate(self) -> Estimate:
        margin = self.margin(_SHOWN)
        return Estimate(math.exp(self.centre), math.exp(self.centre - margin), math.exp(self.centre + margin))

    def verdict(self, limit: float) -> SpeedVerdict:
        if abs(self.centre) <= limit:
            # "Same" is a claim too, so it must rule out twice the threshold.
            return (
                SpeedVerdict.SAME if self.centre + self.margin(_TO_STOP) <= 2 * limit else SpeedVerdict.NOISY
            )
        if abs(self.centre) <= self.chance:
            return SpeedVerdict.NOISY
        return SpeedVerdict.SLOWER if self.centre > 0 else SpeedVerdict.FASTER


@dataclass
class Evidence:
    """`old` and `new` hold the mean time of a call in each round. Each comes from a process of its own."""

    threshold: float
    old: list[float] = field(default_factory=list)
    new: list[float] = field(default_factory=list)

    @property
    def _fit(self) -> _Fit:
        return _Fit.of([new / old for old, new in zip(self.old, self.new, strict=True)])

    @property
    def estimate(self) -> Estimate:
        return self._fit.estimate()

    @property
    def verdict(self) -> SpeedVerdict:
        verdict = self._fit.verdict(math.log1p(self.threshold))
        # The rounds that were trimmed away may be those that met a stall.
        stalls = sum(self.new) / sum(self.old) > 1 + 2 * self.threshold
        return SpeedVerdict.NOISY if stalls and verdict is not SpeedVerdict.SLOWER else verdict

    @property
    def settled(self) -> bool:
        if not FEWEST_ROUNDS <= len(self.old) < MOST_ROUNDS:
            return len(self.old) >= MOST_ROUNDS
        fit, verdict, limit = self._fit, self.verdict, math.log1p(self.threshold)
        distance, end = abs(fit.centre - limit), fit.at_the_end()
        if distance > fit.margin(_TO_STOP) and verdict is not SpeedVerdict.NOISY:
            return verdict is SpeedVerdict.SAME or fit.rounds >= ROUNDS_TO_ACCUSE
        if fit.rounds < ROUNDS_TO_GIVE_UP:
            return False
        if fit.centre + fit.margin(_TO_STOP) < -limit / 2:
            return fit.centre + end.chance > 0  # it is not slower, and cannot be shown to be faster
        if verdict is SpeedVerdict.NOISY:
            # Hopeless, if even the kindest reading of these rounds would end without a verdict.
            hopes = (fit.centre + sign * fit.margin(_MISSED) for sign in (-1, 1))
            return end.margin(_TO_STOP) > 3 * limit and all(abs(one) < end.chance for one in hopes)
        return distance + fit.margin(_MISSED) < limit / 4  # it sits on the threshold, and would stay there

    @property
    def detectable(self) -> float:
        """The smallest slowdown that would be called one 9 times in 10, at this noise. A suspect gets more rounds."""
        fit, limit = self._fit, math.log1p(self.threshold)
        needed = max(limit, fit.at_the_end().chance)
        return math.expm1(needed + fit.margin(_TO_STOP))
