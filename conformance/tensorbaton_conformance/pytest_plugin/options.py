"""The options of checks, benchmark cases and rank tests."""

from dataclasses import fields
from pathlib import Path

import pytest

from ..options import Options


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("tensorbaton").addoption
    add("--tb-impl", default="reference", metavar="X", help="an adapter, module, .py path or entry point")
    add("--tb-only", action="append", default=[], metavar="WHAT", help="a contract, an id or a pattern")
    required = "fail unless this ran: a contract, a capability, a check, or mpi"
    add("--tb-require", action="append", default=[], metavar="WHAT", help=required)
    add("--tb-full", action="store_true", help="run the long forms")
    add("--tb-seed", type=int, default=0, metavar="N", help="seed of all random choices (default 0)")
    add("--tb-device", default="cpu", metavar="DEVICE", help="cpu (default) or cuda")
    add("--tb-transport", choices=["shm", "mpi"], help="what carries segments (default: shm where offered)")
    add("--tb-patience", type=float, default=1.0, metavar="FACTOR", help="multiply every time limit")
    add("--tb-repeat", type=int, default=1, metavar="N", help="run each check up to N times, until it fails")
    add("--tb-known", type=Path, metavar="FILE", help="known failures (default: X.known.toml beside X)")
    add("--tb-update-known", action="store_true", help="rewrite the known-failures file from this run")
    add("--tb-strict-known", action="store_true", help="fail on a stale entry in that file")
    add("--tb-json", type=Path, metavar="FILE", help="write the checks' results here")
    add("--tb-bench-json", type=Path, metavar="FILE", help="write our cases' timings and failures here")
    mpiexec = "what starts MPI ranks, with any flags (default: the launcher that fits mpi4py)"
    add("--tb-mpiexec", metavar="COMMAND", help=mpiexec)
    timeout = "the deadline of a test on ranks that sets none (default: 120 with the marker, else none)"
    add("--tb-ranks-timeout", type=float, metavar="SECONDS", help=timeout)
    add("--tb-check-mpi", action="store_true", help="check unmarked tests, too, against MPI's rules")
    unbuffered = "make sends and collectives wait for the other ranks; implies --tb-check-mpi"
    add("--tb-unbuffered", action="store_true", help=unbuffered)
    differing = "let a test's parameters differ between ranks, and pair its cases by their order"
    add("--tb-differing-parameters", action="store_true", help=differing)
    debug = "give this rank the terminal for --pdb and breakpoint(), and lift the deadlines"
    add("--tb-debug-rank", type=int, metavar="N", help=debug)


_NAMES = {field.name: field.name.replace("implementation", "impl") for field in fields(Options)}


def options_of(config: pytest.Config) -> Options:
    try:
        return Options(**{field: getattr(config.option, f"tb_{name}") for field, name in _NAMES.items()})
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None


def as_arguments(options: Options) -> list[str]:
    """What `options_of` would read these options from."""
    arguments = []
    for field, name in _NAMES.items():
        given = getattr(options, field)
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                arguments.append(f"--tb-{name.replace('_', '-')}" + ("" if value is True else f"={value}"))
    return arguments
