"""Options that several commands share."""

from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Transport(StrEnum):
    SHM = "shm"
    MPI = "mpi"


IMPLEMENTATION_HELP = "A shipped adapter's name, a module name, a .py path or an entry point."

Impl = Annotated[str, typer.Option("--impl", metavar="X", help=IMPLEMENTATION_HELP)]
Only = Annotated[
    list[str] | None, typer.Option(metavar="WHAT", help="A contract, an id, or a pattern of ids. Repeatable.")
]
Device = Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")]
Over = Annotated[Transport | None, typer.Option(help="What carries segments. Default: shm where offered.")]
Full = Annotated[bool, typer.Option("--full", help="Run the long forms too.")]
Json = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Write the results here.")]
Markdown = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the comparison as a job summary.")]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the comparison as JUnit XML.")]
Threshold = Annotated[
    str | None,
    typer.Option(
        metavar="5%", help="How much slower a case may get. Default: 5%, or 15% with threads or ranks."
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", min=1, max=256, metavar="N", help="Run this many checks at a time."),
]
RunFiles = Annotated[
    list[Path],
    typer.Argument(metavar="FILE_OR_DIR...", help="JUnit, check and benchmark files, or a history."),
]
PytestArguments = Annotated[
    list[str] | None, typer.Argument(metavar="[-- PYTEST ARGUMENTS]", show_default=False)
]


def spare_inputs(inputs: Iterable[Path], outputs: Iterable[Path | None]) -> None:
    sources = {path.resolve() for path in inputs}
    for path in outputs:
        if path and path.resolve() in sources:
            raise ValueError(f"{path} is an input, and would be overwritten")
