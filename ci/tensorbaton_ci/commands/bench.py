"""`tensorbaton bench`."""

from typing import Annotated

import typer

from ._options import Device, Full, Impl, Json, Junit, Markdown, Only, Over, PytestArguments, Threshold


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
    threshold: Threshold = None,
    json: Json = None,
    markdown: Markdown = None,
    junit: Junit = None,
    pytest_arguments: PytestArguments = None,
) -> None:
    """Time an implementation beside its peers, or gate it against another or against an older commit."""
    from tensorbaton_ci.output.comparison import make_way_for, publish
    from tensorbaton_conformance.options import Options

    make_way_for(markdown, junit, json)
    options = Options(
        impl, full=full, device=device, transport=transport and transport.value, only=only or ()
    )
    if against is not None and against_ref is not None:
        raise ValueError("give --against or --against-ref, not both")
    if against == "":  # an unset variable in a CI job
        raise ValueError("--against is empty: name the implementation to compare with")
    if against is not None or against_ref is not None:
        from tensorbaton_ci.benchmarking import gate_cases

        comparison = gate_cases(options, against, against_ref, threshold, pytest_arguments or [], json)
        publish(comparison, markdown, junit)
        raise typer.Exit(comparison.exit_status)
    if markdown or junit or threshold:
        raise ValueError(
            "--threshold, --markdown and --junit describe a comparison: add --against or --against-ref"
        )
    if pytest_arguments:
        from tensorbaton_ci.pytest_run import run_pytest

        own = ["--benchmark-only", *([f"--tb-bench-json={json}"] if json else [])]
        raise typer.Exit(run_pytest("tensorbaton_benchmarks", options, [*own, *pytest_arguments]))

    from tensorbaton_ci.benchmarking import run_benchmarks

    raise typer.Exit(run_benchmarks(options, json))
