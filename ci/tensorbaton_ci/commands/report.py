"""`tensorbaton report`."""

from pathlib import Path
from typing import Annotated

import typer

from ._options import RunFiles


def report(
    paths: RunFiles,
    out: Annotated[Path, typer.Option(help="The folder for index.html.")] = Path("tensorbaton-report"),
    name: Annotated[
        str | None, typer.Option(help="The project's name. Default: that in pyproject.toml.")
    ] = None,
) -> None:
    """Write the dashboard: one page that needs no server and no network."""
    from tensorbaton_ci.dashboard import write_report

    typer.echo(f"wrote {write_report(paths, out, name)}")
