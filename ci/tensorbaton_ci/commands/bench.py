"""`tensorbaton bench`."""

from pathlib import Path
from typing import Annotated

import typer

from ._options import Device, Full, Impl, Json, Only, Over, PytestArguments, as_pytest_options


def bench(
    impl: Impl = "reference",
    only: Only = None,
    device: Device = "cpu",
    transport: Over = None,
    full: Full = False,
    against: Annotated[
        str | None, typer.Option(metavar="Y", help="Fail if X is slower than this implementation.")
    ] = None,
    against_ref: Annotated[
        str | None, typer.Option(metavar="GIT_REF", help="Fail if X is slower than it was at this commit.")
    ] = None,
    json: Json = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the comparison as a job summary.")
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the comparison as JUnit XML.")
    ] = None,
    pytest_arguments: PytestArguments = None,
) -> None:
    """Time an implementation beside its peers, or gate it against another or against an older commit."""
    if against is not None and against_ref is not None:
        raise ValueError("give --against or --against-ref, not both")
    if against is None and against_ref is None:
        if markdown or junit:
            raise ValueError("--markdown and --junit describe a comparison: add --against or --against-ref")
        from tensorbaton_ci.benchmarking import run_benchmarks

        arguments = as_pytest_options(only=only, device=device, transport=transport, full=full)
        raise typer.Exit(run_benchmarks(impl, arguments, json, pytest_arguments or ()))
    if pytest_arguments:
        raise ValueError("a comparison takes no pytest arguments; choose its cases with --only")

    from tensorbaton_ci.gate import run_gate
    from tensorbaton_ci.output.comparison import publish
    from tensorbaton_conformance.harness.options import Options

    options = Options(impl, full=full, device=device, transport=transport and transport.value)
    comparison = run_gate(options, only or (), against, against_ref, json)
    publish(comparison, markdown, junit)
    raise typer.Exit(comparison.exit_status)
