"""`tensorbaton compare`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ._options import Junit, Markdown, spare_inputs


class OtherMachine(StrEnum):
    WARN = "warn"
    FAIL = "fail"
    JUDGE = "judge"


def compare(
    old: Annotated[Path, typer.Argument(help="The baseline: a pytest-benchmark file from any project.")],
    new: Annotated[Path, typer.Argument(help="The run to judge.")],
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="List cases that NEW lacks, but do not fail.")
    ] = False,
    other_machine: Annotated[
        OtherMachine,
        typer.Option(help="If CPU, system or Python differ: warn and judge nothing, fail, or judge anyway."),
    ] = OtherMachine.WARN,
    markdown: Markdown = None,
    junit: Junit = None,
) -> None:
    """Say which cases got faster or slower between two stored runs."""
    from tensorbaton_ci.output.comparison import make_way_for, publish
    from tensorbaton_ci.policy import Policy
    from tensorbaton_ci.stored_comparison import compare_runs, machine_difference, read_timings
    from tensorbaton_conformance.settings import load_settings

    spare_inputs([old, new], [markdown, junit])
    make_way_for(markdown, junit)
    before, after = read_timings(old), read_timings(new)
    if other_machine is OtherMachine.FAIL and before.machine != after.machine:
        raise ValueError(machine_difference(before, after))
    comparison = compare_runs(
        before,
        after,
        Policy.from_settings(load_settings()),
        across_machines=other_machine is OtherMachine.JUDGE,
        allow_missing=allow_missing,
    )
    publish(comparison, markdown, junit)
    raise typer.Exit(comparison.exit_status)
