"""Checks, benchmarks and the report, in one go."""

import functools
import os
import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from tensorbaton_benchmarks.cases import CASES
from tensorbaton_conformance.files import write_output
from tensorbaton_conformance.loading import display_name, source_of
from tensorbaton_conformance.options import Options, matches
from tensorbaton_conformance.registry import load_checks
from tensorbaton_conformance.results import CheckFile, ExitStatus

from .benchmarking import run_benchmarks
from .checking import run_checks
from .dashboard import page_in, write_report
from .output.text import complain

_MILDEST_FIRST = [ExitStatus.OK, ExitStatus.UNDECIDED, ExitStatus.FAILED, ExitStatus.BROKEN]


def check_time_and_report(
    implementations: list[str], out: Path, only: list[str], device: str, full: bool, jobs: int | None
) -> int:
    page_in(out)
    selections = dict.fromkeys(implementations or ["reference"], only)
    # The standard library has only storage, and only on the CPU.
    if not implementations and device == "cpu" and (not only or "storage" in only):
        selections["stdlib"] = ["storage"] if only else []
    results, statuses = out / "results", []
    for name, wanted in selections.items():
        options = Options(name, full=full, device=device)
        label = re.sub(r"[^\w.-]+", "_", display_name(name))
        stem = f"{results}/{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{label}"
        # Other implementations may hold something that two checks cannot share, such as a port.
        usual_jobs = min(4, 2 * len(os.sched_getaffinity(0))) if name in ("reference", "stdlib") else 1
        cases = [one for one in wanted if any(matches(id, one) for id in CASES)]
        checks = [
            one
            for one in wanted
            if one not in cases or any(matches(check.id, one) for check in load_checks())
        ]
        try:
            if checks or not wanted:
                store = functools.partial(_store, f"{stem}-check", device != "cpu")
                statuses.append(run_checks(replace(options, only=checks), jobs or usual_jobs, store))
                print()
            if cases or not wanted:
                statuses.append(_time(replace(options, only=cases), stem))
                print()
        except ValueError as error:
            complain(error)
            statuses.append(ExitStatus.BROKEN)
    if any(results.glob("*.json")):
        print(f"Report: {write_report([results], out)}")
    return max(map(ExitStatus, statuses), key=_MILDEST_FIRST.index)


def _time(options: Options, stem: str) -> int:
    try:
        return run_benchmarks(options, Path(f"{stem}-bench.json"))
    except ValueError as error:
        # A benchmark file cannot say that its run was broken, and a check file can.
        name, now = options.implementation, datetime.now(UTC).isoformat()
        broken = CheckFile(
            implementation=display_name(name),
            source=source_of(name),
            device=options.device,
            datetime=now,
            error=f"the benchmarks did not run: {error}",
            checks=[],
        )
        write_output(Path(f"{stem}-broken.json"), broken.as_json())
        raise


def _store(stem: str, by_contract: bool, file: CheckFile) -> None:
    """By contract, the files are those that separate runs with `--only` would have written."""
    contracts = dict.fromkeys(check.contract for check in file.checks if by_contract)
    for contract in contracts:
        checks = [one for one in file.checks if one.contract == contract]
        part = msgspec.structs.replace(file, checks=checks, complete=False)
        write_output(Path(f"{stem}-{contract}.json"), part.as_json())
    if not contracts:
        write_output(Path(f"{stem}.json"), file.as_json())
