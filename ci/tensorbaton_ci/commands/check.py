"""`tensorbaton check`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ._options import Device, Full, Impl, Jobs, Json, Only, Over, PytestArguments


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
    replay: Annotated[
        str | None, typer.Option(metavar="TOKEN", help="First try the schedule that a failure printed.")
    ] = None,
    repeat: Annotated[
        int, typer.Option(metavar="N", min=1, help="Run each check up to N times, until it fails.")
    ] = 1,
    pdb: Annotated[bool, typer.Option("--pdb", help="Run one check here, and debug its failure.")] = False,
    jobs: Jobs = None,
    json: Json = None,
    pytest_arguments: PytestArguments = None,
) -> None:
    """Run the conformance checks on an implementation."""
    from tensorbaton_ci.checking import run_checks
    from tensorbaton_conformance.files import RUN_FILE, make_way, write_output
    from tensorbaton_conformance.options import Options

    make_way(json, RUN_FILE)
    over = transport and transport.value
    options = Options(
        impl,
        seed,
        full,
        device,
        over,
        patience,
        only or (),
        require or (),
        known,
        update_known,
        strict_known,
        replay,
        repeat,
    )
    if pdb:
        from tensorbaton_conformance.debugging import debug

        raise typer.Exit(debug(options))
    if not pytest_arguments:
        raise typer.Exit(
            run_checks(options, jobs or 1, lambda file: write_output(json, file.as_json()) if json else None)
        )

    from tensorbaton_ci.pytest_run import run_pytest

    own = [
        "-p",
        "no:benchmark",
        f"--tb-json={json or os.devnull}",
        *([f"--numprocesses={jobs}"] if jobs else []),
    ]
    raise typer.Exit(run_pytest("tensorbaton_conformance", options, [*own, *pytest_arguments]))
