"""The figures that go into a benchmark file's `extra_info`."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from tensorbaton_conformance.gpu import recorded_device
from tensorbaton_conformance.harness.implementations import display_name
from tensorbaton_conformance.harness.options import Options

from .case import Case
from .timing import Timings

_FORMAT = 1


def extra_info(case: Case, timings: Timings, options: Options) -> dict[str, Any]:
    seconds = float(np.median(timings.samples))
    implementation = display_name(options.implementation)
    if timings.hosts > 1:
        rivals = [replace(rival, target=rival.target_across_hosts) for rival in case.rivals]
        case = replace(case, params={**case.params, "hosts": timings.hosts}, rivals=rivals)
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
        "oversubscribed": case.ranks > timings.hosts * len(os.sched_getaffinity(0)),
        "latency": {"p50": p50, "p90": p90, "p99": p99},
        "throughput": {
            "value": (case.payload or 1) / seconds,
            "unit": "B/s" if case.payload else f"{case.unit}/s",
        },
        "peak_memory": timings.peak_memory,
        "ratios": [
            {
                "against": rival.name,
                "kind": rival.kind,
                "seconds": float(np.median(samples)),
                # Of neighbouring samples, which met the machine in the same state.
                "ratio": float(np.median(np.divide(timings.samples, samples))),
                "target": rival.target if implementation == "reference" else None,
            }
            for rival in case.rivals
            if (samples := timings.rivals.get(rival.name))
        ],
        "absent": timings.absent,
    }
    if case.ranks:
        bandwidth = case.payload / seconds
        info["algorithm_bandwidth"] = bandwidth
        info["bus_bandwidth"] = bandwidth * 2 * (case.ranks - 1) / case.ranks
    return info
