"""The one writer of benchmark files: pytest-benchmark's format, with our figures in `extra_info`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np
import pytest_benchmark
from pytest_benchmark.plugin import pytest_benchmark_generate_machine_info
from pytest_benchmark.stats import Stats
from pytest_benchmark.utils import get_commit_info

from tensorbaton_conformance.gpu import recorded_device
from tensorbaton_conformance.loading import display_name, source_of
from tensorbaton_conformance.machine import add_machine_info
from tensorbaton_conformance.options import Options
from tensorbaton_conformance.results import Outcome, Result, Status
from tensorbaton_conformance.runner import why_broken

from .case import Case
from .timing import Timings

_FORMAT = 1


class BenchmarkFile:
    """The outcomes of one run."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.entries: list[dict[str, Any]] = []
        self.outcomes: dict[str, Outcome] = {}

    def add(self, case: Case, outcome: Outcome) -> dict[str, Any] | None:
        """Returns the entry of a case that was timed."""
        self.outcomes[case.id] = outcome
        if outcome.status is not Status.PASSED:
            return None
        self.entries.append(
            {
                "group": case.name,
                "name": f"test_case[{case.id}]",
                "fullname": f"tensorbaton_benchmarks::test_case[{case.id}]",
                "params": {"case_id": case.id},
                "param": case.id,
                "extra_info": _extra_info(case, outcome.value, self.options),
                "options": {},
                "stats": timing_stats(outcome.value.samples),
            }
        )
        return self.entries[-1]

    def has_results(self) -> bool:
        return any(outcome.status.ran for outcome in self.outcomes.values())

    def why_broken(self) -> str | None:
        return why_broken(
            self.options.only, {id: (one.status, one.seen) for id, one in self.outcomes.items()}
        )

    def as_json(self) -> str:
        return document(self.entries, self.outcomes, self.options)


def timing_stats(samples: Sequence[float]) -> dict[str, Any]:
    stats = Stats()
    stats.data.extend(samples)
    return {**stats.as_dict(), "data": stats.data, "iterations": 1}


def failures(outcomes: Mapping[str, Outcome], options: Options | None) -> dict[str, Any]:
    """Apart from the timings, since pytest-benchmark's own tools need statistics in each of those.

    `options` is `None` for a project's own benchmarks.
    """
    failed = [
        Result(
            id=id,
            contract=id.partition(".")[0] if options else "",
            status=one.status,
            detail=one.explained(),
            seen=one.seen,
        )
        for id, one in outcomes.items()
        if one.status.is_failure
    ]
    return {
        "format": _FORMAT,
        "implementation": display_name(options.implementation) if options else "",
        "source": source_of(options.implementation) if options else "",
        "device": recorded_device(options.device) if options else "cpu",
        "failures": msgspec.to_builtins(failed),
    }


def document(
    entries: Sequence[dict[str, Any]], outcomes: Mapping[str, Outcome], options: Options | None, **more: Any
) -> str:
    """`more` goes beside the failures."""
    machine = add_machine_info(pytest_benchmark_generate_machine_info(), options.device if options else "cpu")
    fields = {
        "machine_info": machine,
        "commit_info": get_commit_info(),
        "tensorbaton": failures(outcomes, options) | more,
        "benchmarks": entries,
        "datetime": datetime.now(UTC).isoformat(),
        "version": pytest_benchmark.__version__,
    }
    return json.dumps(fields, indent=1) + "\n"


def _extra_info(case: Case, timings: Timings, options: Options) -> dict[str, Any]:
    seconds = float(np.median(timings.samples))
    implementation = display_name(options.implementation)
    if timings.hosts > 1:
        baselines = [replace(baseline, target=baseline.target_across_hosts) for baseline in case.baselines]
        case = replace(case, params={**case.params, "hosts": timings.hosts}, baselines=baselines)
    p50, p90, p99 = np.percentile(timings.latencies, [50, 90, 99]).tolist()
    info = {
        "format": _FORMAT,
        "id": case.id,
        "case": case.name,
        "contract": case.contract,
        "implementation": implementation,
        "device": recorded_device(options.device),
        "params": dict(case.params),
        "ranks": case.ranks or 1,
        "contended": case.contended,
        "oversubscribed": timings.oversubscribed,
        "latency": {"p50": p50, "p90": p90, "p99": p99},
        "throughput": {
            "value": (case.payload or 1) / seconds,
            "unit": "B/s" if case.payload else f"{case.unit}/s",
        },
        "peak_memory": timings.peak_memory,
        "ratios": [
            {
                "against": baseline.name,
                "kind": baseline.kind,
                "seconds": float(np.median(samples)),
                # Of neighbouring samples, which met the machine in the same state.
                "ratio": float(np.median(np.divide(timings.samples, samples))),
                "target": baseline.target if implementation == "reference" else None,
            }
            for baseline in case.baselines
            if (samples := timings.baselines.get(baseline.name))
        ],
        "absent": timings.absent,
    }
    if case.ranks:
        bandwidth = case.payload / seconds
        info["algorithm_bandwidth"] = bandwidth
        info["bus_bandwidth"] = bandwidth * 2 * (case.ranks - 1) / case.ranks
    return info
