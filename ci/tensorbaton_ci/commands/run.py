"""`tensorbaton run`."""

import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from ._options import IMPLEMENTATION_HELP, Device, Full, Only, as_pytest_options


def run(
    impl: Annotated[
        list[str] | None,
        typer.Option(metavar="X", help=f"{IMPLEMENTATION_HELP} Repeatable. Default: reference and stdlib."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the results and the page go.")] = Path(
        "tensorbaton-report"
    ),
    only: Only = None,
    device: Device = "cpu",
    full: Full = False,
) -> None:
    """Check, benchmark and write a report. Earlier runs in the same folder become its history."""
    from tensorbaton_ci.benchmarking import run_benchmarks
    from tensorbaton_ci.checking import run_checks, split_by_contract
    from tensorbaton_ci.cli import complain
    from tensorbaton_ci.dashboard import write_report
    from tensorbaton_conformance.harness.implementations import display_name

    results = out / "results"
    results.mkdir(parents=True, exist_ok=True)
    arguments = as_pytest_options(only=only, device=device, full=full)
    # The standard library has only storage, and only on the CPU.
    with_stdlib = device == "cpu" and (not only or "storage" in only)
    status = 0
    for implementation in dict.fromkeys(impl or ["reference", *(["stdlib"] if with_stdlib else [])]):
        label = re.sub(r"[^\w.-]+", "_", display_name(implementation))
        stem = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{label}"
        # Other implementations may hold something that two checks cannot share, such as a port.
        workers = min(4, len(os.sched_getaffinity(0))) if implementation in ("reference", "stdlib") else 0
        side_by_side = [f"--numprocesses={workers}", "--dist=worksteal"] if workers > 1 else []
        try:
            for kind, step, more in (("check", run_checks, side_by_side), ("bench", run_benchmarks, [])):
                status = max(
                    status, step(implementation, [*arguments, *more], results / f"{stem}-{kind}.json")
                )
                if kind == "check" and device != "cpu":
                    split_by_contract(results / f"{stem}-{kind}.json")
                typer.echo()
        except ValueError as error:
            complain(error)
            status = 2
    if any(results.glob("*.json")):
        typer.echo(f"Report: {write_report([results], out)}")
    raise typer.Exit(status)
