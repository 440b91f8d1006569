"""The new side's timings as a pytest-benchmark file, with the gate's findings in `extra_info`."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pytest_benchmark
from pytest_benchmark.plugin import pytest_benchmark_generate_machine_info
from pytest_benchmark.stats import Stats
from pytest_benchmark.utils import get_commit_info

from tensorbaton_benchmarks.figures import extra_info
from tensorbaton_conformance.harness.files import write_atomically
from tensorbaton_conformance.harness.options import Options
from tensorbaton_conformance.plugin import interpreter_info

from .evidence import Evidence


def write_benchmark_file(path: Path, evidence: Sequence[Evidence], options: Options) -> None:
    document = {
        "machine_info": {**pytest_benchmark_generate_machine_info(), **interpreter_info()},
        "commit_info": get_commit_info(),
        "benchmarks": [_benchmark(one, options) for one in evidence if one.new],
        "datetime": datetime.now(UTC).isoformat(),
        "version": pytest_benchmark.__version__,
    }
    write_atomically(path, json.dumps(document, indent=1) + "\n")


def _benchmark(evidence: Evidence, options: Options) -> dict[str, Any]:
    case, stats = evidence.case, Stats()
    for timings in evidence.new:
        for sample in timings.samples:
            stats.update(sample)
    together = replace(evidence.new[0], samples=stats.data, latencies=stats.data)
    info = {**extra_info(case, together, options), "gate": asdict(evidence.conclusion())}
    del info["latency"]  # the gate does not time single calls
    return {
        "group": case.name,
        "name": f"test_case[{case.id}]",
        "fullname": f"tensorbaton_benchmarks::test_case[{case.id}]",
        "params": {"case_id": case.id},
        "param": case.id,
        "extra_info": info,
        "options": {},
        "stats": {**stats.as_dict(), "data": stats.data, "iterations": 1},
    }
