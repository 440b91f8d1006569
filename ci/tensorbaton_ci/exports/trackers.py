"""The newest timings in the formats of github-action-benchmark and Bencher.

All carry the median. Left to read pytest-benchmark's file themselves, both track the mean, which
is far noisier.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping

from tensorbaton_ci.history.series import Series
from tensorbaton_ci.output.text import complain, counted, figure
from tensorbaton_ci.overview import Overview
from tensorbaton_ci.runs import TimedCase

OURS = r'"extra": "median of |"latency": \{\s*"(value|median)"'

_NANOSECONDS = 1e9


def as_github_benchmark(overview: Overview) -> str:
    """For `tool: customSmallerIsBetter`."""
    entries = [
        {
            "name": name,
            "unit": "ns",
            "value": case.median * _NANOSECONDS,
            "range": f"± {figure(abs(case.q3 - case.q1) / 2 * _NANOSECONDS)}",
            "extra": f"median of {counted(case.rounds, 'round')}",
        }
        for name, case in _named(overview).items()
    ]
    return _dump(entries)


def as_bencher_v0(overview: Overview) -> str:
    results = {}
    for name, case in _named(overview).items():
        latency = {"value": case.median, "lower_value": case.q1, "upper_value": case.q3}
        results[name] = {"latency": _nanoseconds(latency), **_other_measures(case)}
    return _dump(results)


def as_bencher_v1(overview: Overview) -> str:
    results = defaultdict(list)
    named = _named(overview)
    variants = Counter((name.partition("[")[0], repr(case.params)) for name, case in named.items())
    for name, case in named.items():
        # A threshold looks at the metric `value` unless it names another.
        latency = {
            "value": case.median,
            "median": case.median,
            "min": case.minimum,
            "p90": case.p90,
            "p99": case.p99,
        }
        measures = {"latency": _nanoseconds(latency), **_other_measures(case)}
        family = name.partition("[")[0]
        # Other projects' parameters may be objects, whose text holds an address that changes every run.
        if case.implementation and case.params and variants[family, repr(case.params)] == 1:
            results[family].append({"parameters": case.params, "measures": measures})
        else:
            results[name].append({"measures": measures})
    return _dump(results)


def _named(overview: Overview) -> dict[str, TimedCase]:
    """Trackers know a benchmark by its name alone, so one name must not stand for two series."""
    if failed := ["/".join(filter(None, key)) for key in overview.failed_cases]:
        complain(f"these benchmarks failed, and a tracker's format cannot say so: {', '.join(failed)}")
    if not overview.current:
        raise ValueError("there are no benchmarks in these files to export")
    machines = {series.key.machine for series in overview.current}
    if len(machines) > 1:
        listed = "; ".join(sorted(map(str, machines)))
        raise ValueError(f"these timings come from different machines ({listed}); export one at a time")
    uses = Counter(map(_name, overview.current))
    return {
        _name(series) + (f" on {series.key.ranks} ranks" if uses[_name(series)] > 1 else ""): series.latest
        for series in overview.current
    }


def _name(series: Series) -> str:
    return "/".join(filter(None, [series.key.subject, series.key.id]))


def _nanoseconds(metrics: Mapping[str, float | None]) -> dict[str, float]:
    return {metric: seconds * _NANOSECONDS for metric, seconds in metrics.items() if seconds is not None}


def _other_measures(case: TimedCase) -> dict[str, dict[str, float]]:
    # Bencher's own `throughput` is in operations per second, whatever unit the case counts in.
    values = {"throughput": 1 / case.median, "peak-memory": case.peak_memory}
    return {measure: {"value": value} for measure, value in values.items() if value is not None}


def _dump(results: object) -> str:
    return json.dumps(results, indent=2) + "\n"
