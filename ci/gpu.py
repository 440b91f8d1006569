"""Runs the checks and benchmarks on a GPU from a checkout. It needs pytest and CuPy, and installs nothing.

    python ci/gpu.py --out results        # then, on any machine: tensorbaton report results

The exit status is 0 if all is well, 1 if something failed or ran out of time, and 2 without a GPU.
"""

import argparse
import json
import os
import platform
import signal
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / name) for name in ("reference", "conformance", "benchmarks")]
sys.path.append(
    str(ROOT / "ci" / "gpu_machine")
)  # last, so that an installed package comes before its substitute
os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)

from tensorbaton._deadline import Deadline  # noqa: E402
from tensorbaton_benchmarks.cases import CASES  # noqa: E402
from tensorbaton_benchmarks.figures import extra_info  # noqa: E402
from tensorbaton_benchmarks.runner import QUICK, Runner  # noqa: E402
from tensorbaton_conformance.harness.conclusion import current_commit  # noqa: E402
from tensorbaton_conformance.harness.devices import gpu_named, recorded_device  # noqa: E402
from tensorbaton_conformance.harness.files import write_atomically  # noqa: E402
from tensorbaton_conformance.harness.options import Options, matches  # noqa: E402
from tensorbaton_conformance.harness.registry import load_checks  # noqa: E402
from tensorbaton_conformance.harness.results import Status  # noqa: E402

CHECKS_SHARE = 0.65  # of the time; the benchmarks follow, on a GPU that nothing else is using
MOST_WORKERS = 8


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("tensorbaton-report"), help="the folder for results")
    parser.add_argument("--device", default="cuda", help="cuda or cuda:N")
    parser.add_argument("--only", action="append", default=[], help="a contract, an id or a pattern of ids")
    parser.add_argument("--minutes", type=float, default=7, help="start nothing new after this long")
    arguments = parser.parse_args()
    try:
        device = recorded_device(arguments.device)
        if device == "cpu":
            raise ValueError("--device must name a GPU")
        checks, cases = (
            [id for id in ids if any(matches(id, wanted) for wanted in arguments.only or ["*"])]
            for ids in ([check.id for check in load_checks()], CASES)
        )
        if not checks and not cases:
            raise ValueError(f"{', '.join(arguments.only)} names no check or benchmark")
    except (RuntimeError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"results are recorded for the device {device!r}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    deadline, well = Deadline(60 * arguments.minutes), True
    with tempfile.TemporaryDirectory(prefix="tb-gpu-") as scratch:
        if checks:
            share = Deadline(60 * arguments.minutes * CHECKS_SHARE)
            well &= run_checks(
                checks, arguments.device, share, Path(scratch), arguments.out / "gpu-check.json"
            )
        if cases:
            well &= run_cases(
                cases, arguments.device, deadline, Path(scratch), arguments.out / "gpu-bench.json"
            )
    return 0 if well else 1


def run_checks(ids: list[str], device: str, deadline: Deadline, scratch: Path, path: Path) -> bool:
    """In several pytest processes, since most of a check's time goes on starting CUDA."""
    workers = min(MOST_WORKERS, len(os.sched_getaffinity(0)), len(ids))

    def run_share(number: int) -> dict[str, Any]:
        part = scratch / f"{number}.json"
        command = [sys.executable, "-P", "-m", "pytest", "-q", "-c", os.devnull, f"--rootdir={scratch}"]
        command += ["--noconftest", "-p", "no:cacheprovider", "-p", "tensorbaton_conformance.plugin"]
        command += ["--pyargs", "tensorbaton_conformance", f"--tb-device={device}", f"--tb-json={part}"]
        command += [f"--tb-only={id}" for id in ids[number::workers]]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            try:
                output = process.communicate(timeout=deadline.remaining())[0]
            except subprocess.TimeoutExpired:
                process.send_signal(signal.SIGINT)  # it clears up, and writes what it has
                output = process.communicate()[0]
        if not part.exists():
            raise SystemExit(f"pytest ended with status {process.returncode} and no results\n{output}")
        document: dict[str, Any] = json.loads(part.read_text())
        return document

    with ThreadPoolExecutor(workers) as pool:
        parts = list(pool.map(run_share, range(workers)))
    results = sorted((one for part in parts for one in part["checks"]), key=lambda one: ids.index(one["id"]))
    statuses = [Status(one["status"]) for one in results]
    error = None if any(status.ran for status in statuses) else parts[0]["error"]
    if len(results) < len(ids):
        cause = next(part["error"] for part in parts if part["error"])
        error = f"only {len(results)} of {len(ids)} checks finished: {cause}"
    document = {**max(parts, key=lambda part: bool(part["transport"])), "error": error, "checks": results}
    write_atomically(path, json.dumps(document, indent=1) + "\n")
    for one, status in zip(results, statuses, strict=True):
        if status.is_failure or status is Status.NOT_RUN:
            print(f"{one['id']}: {status}\n{one['detail']}\n")
    print(error or ", ".join(f"{statuses.count(each)} {each}" for each in Status if each in statuses))
    return not error and not any(status.is_failure for status in statuses)


def run_cases(ids: list[str], device: str, deadline: Deadline, scratch: Path, path: Path) -> bool:
    options, entries, well = Options(device=device), [], True
    cases = [CASES[id] for id in ids if not CASES[id].full]
    with closing(Runner(options, scratch)) as runner:
        for case in sorted(cases, key=lambda case: not case.gpu):
            if deadline.expired():
                print(f"{case.id}: no time is left")
                well = False
                continue
            outcome = runner.run(case, QUICK)
            if outcome.status is Status.PASSED:
                entries.append(entry(outcome.value.samples, extra_info(case, outcome.value, options)))
                print(summary(entries[-1]))
            elif outcome.status is not Status.UNSUPPORTED:
                print(f"{case.id}: {outcome.status}\n{outcome.expected}\n{outcome.seen}\n{outcome.evidence}")
                well &= not outcome.status.is_failure
    document = {
        "machine_info": machine_info(device),
        "commit_info": {"id": current_commit()},
        "benchmarks": entries,
        "datetime": datetime.now(UTC).isoformat(),
    }
    if entries:
        write_atomically(path, json.dumps(document, indent=1) + "\n")
    return well


def entry(samples: list[float], info: dict[str, Any]) -> dict[str, Any]:
    """In pytest-benchmark's format, as far as the reports read it."""
    q1, median, q3 = statistics.quantiles(samples, n=4, method="inclusive")
    stats = {"min": min(samples), "q1": q1, "median": median, "q3": q3, "max": max(samples)}
    return {
        "group": info["case"],
        "name": f"test_case[{info['id']}]",
        "extra_info": info,
        "stats": {**stats, "mean": statistics.fmean(samples), "rounds": len(samples), "data": samples},
    }


def summary(entry: dict[str, Any]) -> str:
    info = entry["extra_info"]
    parts = [f"{info['id']}: {entry['stats']['median']:.3g} s"]
    for ratio in info["ratios"]:
        target = f" (target {ratio['target']:g})" if ratio["target"] else ""
        parts.append(f"{ratio['ratio']:.2f} x {ratio['against']}{target}")
    return "; ".join([*parts, *(f"no {rival}: {why}" for rival, why in info["absent"].items())])


def machine_info(device: str) -> dict[str, Any]:
    """The GPU is named where the processor would be, so that each model has a history of its own."""
    gpu, model = gpu_named(device), recorded_device(device)
    if model == device:
        model = gpu.cupy.cuda.runtime.getDeviceProperties(gpu.index)["name"].decode()
    return {
        "node": platform.node(),
        "system": platform.system(),
        "machine": platform.machine(),
        "python_implementation": platform.python_implementation(),
        "python_version": platform.python_version(),
        "cpu": {"brand_raw": model, "count": os.cpu_count()},
    }


if __name__ == "__main__":
    sys.exit(main())
