"""`tensorbaton export`."""

from pathlib import Path
from typing import Annotated

import typer

from ._options import RunFiles, spare_inputs


def export(
    paths: RunFiles,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML here.")] = None,
    markdown: Annotated[Path | None, typer.Option(help="Write a Markdown job summary here.")] = None,
    github_benchmark: Annotated[
        Path | None, typer.Option(help="Write github-action-benchmark's customSmallerIsBetter format here.")
    ] = None,
    bencher_v0: Annotated[Path | None, typer.Option(help="Write Bencher Metric Format 0 here.")] = None,
    bencher_v1: Annotated[Path | None, typer.Option(help="Write Bencher Metric Format 1 here.")] = None,
) -> None:
    """Write the newest results in the formats that CI systems and benchmark trackers read."""
    from tensorbaton_ci.exports import summary, trackers
    from tensorbaton_ci.output.junit import OURS
    from tensorbaton_ci.output.text import OUR_MARKDOWN
    from tensorbaton_ci.overview import read_overview
    from tensorbaton_conformance.files import make_way, write_output

    formats = [
        (junit, summary.as_junit, OURS),
        (markdown, summary.as_markdown, OUR_MARKDOWN),
        (github_benchmark, trackers.as_github_benchmark, trackers.OURS),
        (bencher_v0, trackers.as_bencher_v0, trackers.OURS),
        (bencher_v1, trackers.as_bencher_v1, trackers.OURS),
    ]
    wanted = [(path, render, ours) for path, render, ours in formats if path]
    if not wanted:
        raise ValueError(
            "name an output: --junit, --markdown, --github-benchmark, --bencher-v0 or --bencher-v1"
        )
    spare_inputs(paths, (path for path, _, _ in wanted))
    for path, _, ours in wanted:
        make_way(path, ours)
    overview = read_overview(paths)
    for path, text in [(path, render(overview)) for path, render, _ in wanted]:
        write_output(path, text)
    if overview.failed_cases and not (junit or markdown):
        raise typer.Exit(1)  # no output holds the failure
