"""`tensorbaton run`."""

from pathlib import Path
from typing import Annotated

import typer

from ._options import IMPLEMENTATION_HELP, Device, Full, Jobs, Only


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
    jobs: Jobs = None,
) -> None:
    """Check, benchmark and write a report. Earlier runs in the same folder become its history."""
    from tensorbaton_ci.whole_run import check_time_and_report

    raise typer.Exit(check_time_and_report(impl or [], out, only or [], device, full, jobs))
