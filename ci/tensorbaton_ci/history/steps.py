"""Finds where a series of timings changed level.

A stretch is split where the rank sum of its first part is furthest from chance, and both parts are
searched in turn. Ranks make a stray slow run count for no more than any other run.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

_Logs = NDArray[np.float64]

_SHORTEST_LEVEL = 3
_Z = 3.5
# A slowdown that was soon mended is invisible in a long stretch, so windows of these lengths are
# searched too. They are many, and need stronger evidence.
_WINDOWS = (200, 40)
_WINDOW_Z = 4.1
# Ranks cannot reach _Z in under 18 runs. There a gap of this many standard deviations will do.
_PLAIN_GAP = 8
_RUNS_TO_JUDGE_ONE = 5


@dataclass(frozen=True)
class Step:
    """`index` is the first point on the new level; `before` and `after` are the levels' medians."""

    index: int
    before: float
    after: float

    @property
    def ratio(self) -> float:
        return self.after / self.before


def find_steps(values: Sequence[float], smallest: float = 0.05) -> list[Step]:
    """The steps of at least the fraction `smallest`, oldest first."""
    logs, floor = np.log(np.asarray(values, dtype=np.float64)), math.log1p(smallest)
    edges, stretches = [0, len(logs)], [(0, len(logs))]
    while stretches:
        start, stop = stretches.pop()
        if offset := _split(logs[start:stop], floor):
            edges.append(start + offset)
            stretches += [(start, start + offset), (start + offset, stop)]
    edges.sort()

    # A split chosen while other steps were still in its stretch may be misplaced, or needless.
    for position in range(1, len(edges) - 1):
        start, edge, stop = edges[position - 1 : position + 2]
        edges[position] = start + _best_fit(logs[start:stop], edge - start)
    while True:
        levels = np.array([np.median(logs[start:stop]) for start, stop in pairwise(edges)])
        heights = np.abs(np.diff(levels))
        if not heights.size or heights.min() >= floor:
            break
        del edges[1 + int(heights.argmin())]
    return [
        Step(index, math.exp(before), math.exp(after))
        for index, (before, after) in zip(edges[1:-1], pairwise(levels), strict=True)
    ]


def final_jump(values: Sequence[float], threshold: float) -> float | None:
    """The last value over the level of those before, if it is above that by more than they ever were."""
    # The run before it is left out, so that two slow runs in a row do not excuse each other.
    earlier = np.log(values[-52:-2])
    if len(earlier) < _RUNS_TO_JUDGE_ONE:
        return None
    level = float(np.median(earlier))
    rise = math.log(values[-1]) - level
    usual = max(math.log1p(threshold), 6 * _deviation(earlier - level), 1.5 * (earlier.max() - level))
    return math.exp(rise) if rise > usual else None


def _split(logs: _Logs, floor: float) -> int | None:
    if len(logs) < 2 * _SHORTEST_LEVEL:
        return None
    for start, window, needed in _windows(logs):
        offset, z = _rank_sum_split(window)
        if z <= needed and window is not logs:
            continue
        left, right = window[:offset], window[offset:]
        levels = np.median(left), np.median(right)
        if abs(levels[1] - levels[0]) < floor:
            continue
        gap = max(right.min() - left.max(), left.min() - right.max())
        noise = _deviation(np.concatenate([left - levels[0], right - levels[1]]))
        if z > needed or gap > max(floor, _PLAIN_GAP * noise):
            return start + offset
    return None


def _windows(logs: _Logs) -> Iterator[tuple[int, _Logs, float]]:
    yield 0, logs, _Z
    for length in _WINDOWS:
        if length < len(logs):
            for start in range(len(logs) - length, -length // 4, -length // 4):
                yield max(start, 0), logs[max(start, 0) : start + length], _WINDOW_Z


def _rank_sum_split(logs: _Logs) -> tuple[int, float]:
    """The length of the first part at the best split, and its Mann-Whitney z."""
    count, ordered = len(logs), np.sort(logs)
    centred_ranks = (ordered.searchsorted(logs, "left") + ordered.searchsorted(logs, "right") - count) / 2
    sizes = np.arange(_SHORTEST_LEVEL, count - _SHORTEST_LEVEL + 1)
    z = np.abs(centred_ranks.cumsum()[sizes - 1]) / np.sqrt(sizes * (count - sizes) * (count + 1) / 12)
    return int(sizes[z.argmax()]), float(z.max())


def _best_fit(logs: _Logs, offset: int) -> int:
    """Moves a split to where the points lie closest to the two levels that it gives."""
    misfit = np.abs(logs - np.median(logs[:offset])) - np.abs(logs - np.median(logs[offset:]))
    return 1 + int(misfit.cumsum()[:-1].argmin())


def _deviation(residuals: _Logs) -> float:
    """A standard deviation that a few strays do not inflate. A median would be 0 for very few points."""
    return float(np.quantile(np.abs(residuals), 0.8)) / 1.28
