"""`tensorbaton check`."""

from pathlib import Path
from typing import Annotated

import typer

from ._options import Device, Full, Impl, Json, Only, Over, PytestArguments, as_pytest_options


def check(
    impl: Impl = "reference",
    only: Only = None,
    require: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="Fail unless this contract, capability or check, or mpi, ran."),
    ] = None,
    device: Device = "cpu",
    transport: Over = None,
    full: Full = False,
    seed: Annotated[int, typer.Option(help="Seed of all random choices.")] = 0,
    patience: Annotated[float, typer.Option(help="Multiply every time limit by this.")] = 1.0,
    known: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Known failures. Default: X.known.toml beside X.")
    ] = None,
    update_known: Annotated[
        bool, typer.Option("--update-known", help="Rewrite the known-failures file from this run.")
    ] = False,
    strict_known: Annotated[
        bool, typer.Option("--strict-known", help="Fail on a stale entry in that file.")
    ] = False,
    json: Json = None,
    pytest_arguments: PytestArguments = None,
) -> None:
    """Run the conformance checks on an implementation."""
    from tensorbaton_ci.checking import run_checks

    arguments = as_pytest_options(
        only=only,
        require=require,
        device=device,
        transport=transport,
        full=full,
        seed=seed,
        patience=patience,
        known=known,
        update_known=update_known,
        strict_known=strict_known,
    )
    raise typer.Exit(run_checks(impl, arguments, json, pytest_arguments or ()))
