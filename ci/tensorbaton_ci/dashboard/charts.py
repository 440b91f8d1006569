"""The numbers behind the charts. The page draws each with Plotly once it comes into view.

Plotly reads some HTML in labels, so all users' text leaves here with its tags disarmed.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from tensorbaton_ci.history.series import Series
from tensorbaton_ci.output.text import change, printable, without_tags
from tensorbaton_ci.overview import Overview
from tensorbaton_ci.runs import Machine, TimedCase

_SPARK_POINTS = 50
_MIB = 1 << 20


@dataclass
class Curve:
    """One case along one numeric parameter. A line is a subject and a setting of the other parameters."""

    name: str
    axis: str
    machine: Machine
    lines: dict[tuple[str, str], dict[float, TimedCase]] = field(default_factory=lambda: defaultdict(dict))

    @property
    def group(self) -> str:
        return next(case.group for points in self.lines.values() for case in points.values())

    @property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(subject for subject, _ in self.lines))

    @property
    def peers(self) -> list[str]:
        cases = (case for points in self.lines.values() for case in points.values())
        return list(dict.fromkeys(ratio.against for case in cases for ratio in case.ratios))


def scaling_curves(series: Iterable[Series]) -> list[Curve]:
    curves: dict[tuple[str, str, Machine], Curve] = {}
    for one in series:
        case = one.latest
        for axis, value in case.params.items():
            if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300:
                rest = ", ".join(f"{name}={other}" for name, other in case.params.items() if name != axis)
                key = case.name, axis, one.key.machine
                curves.setdefault(key, Curve(*key)).lines[one.key.subject, rest][value] = case
    for curve in curves.values():
        curve.lines = {label: points for label, points in curve.lines.items() if len(points) > 1}
    return [curve for curve in curves.values() if curve.lines]


def chart_data(overview: Overview, curves: Sequence[Curve], trends: Sequence[Series]) -> dict[str, Any]:
    # Most series were timed in the same runs, so each list of runs is stored once.
    timelines: dict[tuple[int, ...], int] = {}
    trend_data = [_trend(one, timelines.setdefault(tuple(one.positions), len(timelines))) for one in trends]
    runs = [
        {
            "commit": without_tags(run.commit[:10]),
            "dirty": run.dirty,
            "time": f"{run.time:%Y-%m-%d %H:%M} UTC",
        }
        for run in overview.bench_runs
    ]
    return {
        "runs": runs,
        "timelines": list(timelines),
        "trends": trend_data,
        "curves": [*map(_curve, curves)],
    }


def sparkline(series: Series) -> str:
    """SVG points in a box of 100 by 24. The scale is never finer than 30%, so that noise looks flat."""
    logs = np.log(series.medians)
    edges = np.linspace(0, len(logs), min(len(logs), _SPARK_POINTS) + 1).astype(int)
    heights = np.array([sorted(logs[start:stop])[(stop - start) // 2] for start, stop in pairwise(edges)])
    middle, span = (heights.max() + heights.min()) / 2, max(float(np.ptp(heights)), math.log(1.3))
    across = np.linspace(0, 100, len(heights))
    return " ".join(
        f"{x:.0f},{12 - 20 * (y - middle) / span:.1f}" for x, y in zip(across, heights, strict=True)
    )


def _trend(series: Series, timeline: int) -> dict[str, Any]:
    steps = [
        {
            "index": step.index,
            "before": step.before,
            "after": step.after,
            "change": change(step.ratio),
            "range": without_tags(series.commit_range(step)),
        }
        for step in series.steps
    ]
    return {"timeline": timeline, "seconds": [float(f"{s:.4g}") for s in series.medians], "steps": steps}


def _curve(curve: Curve) -> dict[str, Any]:
    lines: list[dict[str, Any]] = []
    for number, ((subject, rest), points) in enumerate(curve.lines.items()):
        cases = sorted(points.items())
        unit = cases[0][1].throughput_unit
        unit, scale = ("MiB/s", _MIB) if unit in ("B/s", "bytes/s") else (unit, 1)
        label = ", ".join(filter(None, [subject if len(curve.subjects) > 1 or not rest else "", rest]))
        line = {"subject": printable(subject), "colour": number, "label": without_tags(label or curve.name)}
        lines.append(
            line
            | {
                "kind": "own",
                "x": [x for x, _ in cases],
                "median": [case.median for _, case in cases],
                "p99": [case.p99 for _, case in cases],
                "throughput": [case.throughput and case.throughput / scale for _, case in cases],
                "memory": [case.peak_memory and case.peak_memory / _MIB for _, case in cases],
                "oversubscribed": [case.oversubscribed for _, case in cases],
                "unit": without_tags(unit),
            }
        )
        others: defaultdict[tuple[str, str], dict[float, float]] = defaultdict(dict)
        for x, case in cases:
            for ratio in case.ratios:
                others[ratio.against, ratio.kind][x] = ratio.seconds
        for (against, kind), seconds in others.items():
            name = without_tags(against)
            dashing = "limit" if kind == "limit" else "peer"
            lines.append(
                line | {"name": name, "kind": dashing, "x": [*seconds], "median": [*seconds.values()]}
            )
    return {"axis": without_tags(curve.axis), "lines": lines}
