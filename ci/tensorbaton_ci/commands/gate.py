"""`tensorbaton gate`."""

from typing import Annotated

import typer

from ._options import Json, Junit, Markdown, PytestArguments, Threshold


def gate(
    ref: Annotated[str, typer.Argument(metavar="REF", help="The branch, tag or commit to compare with.")],
    threshold: Threshold = None,
    markdown: Markdown = None,
    junit: Junit = None,
    json: Json = None,
    pytest_arguments: PytestArguments = None,
) -> None:
    """Fail if this project's pytest-benchmark tests run slower in the working tree than at REF."""
    from tensorbaton_ci.gate.running import Request, run_gate
    from tensorbaton_ci.output.comparison import make_way_for, publish

    make_way_for(markdown, junit, json)
    comparison = run_gate(Request(pytest_arguments or [], ref, threshold=threshold), json)
    publish(comparison, markdown, junit)
    raise typer.Exit(comparison.exit_status)
