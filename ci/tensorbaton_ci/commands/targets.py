"""`tensorbaton targets`."""

from pathlib import Path
from typing import Annotated

import typer


def targets(files: Annotated[list[Path], typer.Argument(help="Files from `bench --json`.")]) -> None:
    """Print, as a Markdown table, each speed target beside what was measured."""
    from tensorbaton_ci.output.text import duration, figure, markdown_table
    from tensorbaton_ci.stored_comparison import read_timings

    rows = {}
    for case in (case for file in files for case in read_timings(file).cases):
        for ratio in case.ratios:
            if ratio.target is not None:
                others = (f"{figure(one.ratio)}x {one.against}" for one in case.ratios if one is not ratio)
                rows[case.id, ratio.against] = (
                    case.id,
                    duration(case.median),
                    ratio.against,
                    f"{figure(ratio.target)}x",
                    f"{figure(ratio.ratio)}x" + (", missed" if ratio.misses_target else ""),
                    ", ".join(others),
                )
    if not rows:
        raise ValueError(
            "no case in these files has a target; the reference's have, where their peers are installed"
        )
    typer.echo(markdown_table(("case", "time", "against", "target", "measured", "also"), rows.values()))
