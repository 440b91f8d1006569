"""How each benchmark case stands against its peers, in words."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from tensorbaton_ci.history.series import Key, Series
from tensorbaton_ci.output.text import figure
from tensorbaton_ci.runs import Ratio, TimedCase

_LEVEL = 1.1
_NOISY = 1.25
_REACH = 32


@dataclass(frozen=True)
class Standing:
    """A case against one peer or limit. `medians` is the ratio of their medians."""

    ratio: Ratio
    medians: float
    paired: bool = True

    @property
    def noisy(self) -> bool:
        """Whether the two ways to get the ratio disagree."""
        return not 1 / _NOISY <= self.medians / self.ratio.ratio <= _NOISY

    @property
    def verdict(self) -> str:
        ratio = self.ratio.ratio
        return "slower" if ratio > _LEVEL else "faster" if ratio < 1 / _LEVEL else "level"

    @property
    def words(self) -> str:
        """What goes before the other's name."""
        ratio = self.ratio.ratio
        if self.ratio.kind == "limit":
            return f"{figure(ratio)}\N{MULTIPLICATION SIGN} the time of"
        if self.verdict == "level":
            return "about as fast as"
        return f"{figure(max(ratio, 1 / ratio))}\N{MULTIPLICATION SIGN} {self.verdict} than"

    @property
    def position(self) -> float:
        """Percent along a logarithmic bar whose middle is a ratio of 1."""
        return round(50 + 50 * math.log(min(max(self.ratio.ratio, 1 / _REACH), _REACH), _REACH), 1)


def standings(current: Iterable[Series]) -> dict[Key, list[Standing]]:
    """For each case, its fastest peer first and the limits last.

    A project's own benchmarks are timed without peers. There the peer is the fastest other case of the same
    pytest-benchmark group and run that has the same numbers as parameters.
    """
    found, groups = {}, defaultdict(list)
    for series in current:
        case = series.latest
        ratios = sorted(case.ratios, key=lambda ratio: (ratio.kind == "limit", -ratio.ratio))
        found[series.key] = [Standing(ratio, case.median / ratio.seconds) for ratio in ratios]
        if case.group and not case.implementation:
            groups[series.positions[-1], case.group, _sizes(case)].append(series)
    for members in groups.values():
        first, *others = sorted(members, key=lambda series: series.latest.median)
        for series in members if others else ():
            peer = others[0] if series is first else first
            ratio = series.latest.median / peer.latest.median
            against = Ratio(peer.key.id.rpartition("::")[2], "peer", peer.latest.median, ratio, None)
            found[series.key] = [Standing(against, ratio, paired=False)]
    return found


def against_peers(
    current: Iterable[Series], found: dict[Key, list[Standing]]
) -> list[tuple[Series, Standing]]:
    """Each case's newest standing against its fastest peer, worst first. A variant of itself is no rival."""
    newest = {}
    for series in sorted(current, key=lambda series: series.positions[-1]):
        peers = [
            one
            for one in found[series.key]
            if one.ratio.kind != "limit" and not one.ratio.against.startswith("itself ")
        ]
        if peers:
            newest[series.key[1:]] = series, peers[0]
    return sorted(newest.values(), key=lambda pair: -pair[1].ratio.ratio)


def _sizes(case: TimedCase) -> frozenset[tuple[str, float]]:
    numbers = ((name, value) for name, value in case.params.items() if isinstance(value, int | float))
    return frozenset((name, value) for name, value in numbers if not isinstance(value, bool))
