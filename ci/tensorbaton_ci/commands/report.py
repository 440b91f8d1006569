"""`tensorbaton report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    paths: Annotated[
        list[Path], typer.Argument(metavar="FILE_OR_DIR...", help="Check and benchmark files, or a history.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for index.html.")] = Path("tensorbaton-report"),
) -> None:
    """Write the dashboard: one page that needs no server and no network."""
    from tensorbaton_ci.dashboard import write_report

    typer.echo(f"wrote {write_report(paths, out)}")
