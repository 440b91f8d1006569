"""`tensorbaton record`."""

from pathlib import Path
from typing import Annotated

import typer


def record(
    paths: Annotated[
        list[Path], typer.Argument(metavar="FILE_OR_DIR...", help="JUnit, check and benchmark files.")
    ],
    history: Annotated[Path, typer.Option(help="The history folder.")] = Path("tensorbaton-history"),
    branch: Annotated[
        str | None, typer.Option(help="Also fetch the history from this git branch, and push the new runs.")
    ] = None,
    remote: Annotated[str, typer.Option(help="The git remote or address that has the branch.")] = "origin",
    complete: Annotated[
        bool,
        typer.Option(
            "--complete",
            help="These files hold all of the project's tests, so one that they lack was removed.",
        ),
    ] = False,
) -> None:
    """Add runs to a history. Jobs may do so at the same time, and adding a run again changes nothing."""
    from tensorbaton_ci.history import store
    from tensorbaton_ci.history.branch import synchronise
    from tensorbaton_ci.output.text import counted

    unfit: list[Exception] = []
    places = store.record(paths, history, lambda _, error: unfit.append(error), complete)
    for place, is_new in places:
        typer.echo(f"{'recorded' if is_new else 'already there'}: {place}")
    if branch:
        typer.echo(f"pushed {counted(synchronise(history, remote, branch), 'run')} to {branch}")
    if unfit or not places:
        raise ValueError(
            "\n".join(f"left out {error}" for error in unfit) or "there are no run files to record"
        )
