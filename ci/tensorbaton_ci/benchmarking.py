"""Benchmarks one implementation and sums the run up on the terminal."""

import tempfile
import textwrap
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tensorbaton_conformance.harness.files import write_atomically

from .output.text import byte_count, counted, duration, figure, printable, rate
from .pytest_run import PytestRun, run_pytest
from .runs import Case, Ratio
from .stored_comparison import read_timings

_LOG_WIDTH = 200


def run_benchmarks(
    implementation: str, arguments: Sequence[str], json_path: Path | None, users_arguments: Sequence[str] = ()
) -> int:
    """Returns the exit status: 1 if a case hung, crashed or got a wrong result. A broken run is a `ValueError`."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "benchmarks.json")
        arguments = [
            f"--tb-impl={implementation}",
            f"--benchmark-json={results}",
            "--benchmark-only",
            *arguments,
        ]
        arguments.append(f"--benchmark-storage={folder}")
        run = run_pytest("tensorbaton_benchmarks", f"Timing {implementation}", arguments, users_arguments)
        timed = results.exists() and results.stat().st_size > 0
        if run.status > 1 or not (timed or run.failures):
            raise ValueError(_why_broken(run))
        cases = read_timings(results).cases if timed else ()
        if json_path and timed:
            write_atomically(json_path, results.read_text(encoding="utf-8"))
    _show(implementation, cases, run)
    return run.status


def _why_broken(run: PytestRun) -> str:
    if run.failures:
        return next(iter(run.failures.values()))
    return f"no benchmark ran: {next(iter(run.skips.values()))}" if run.skips else run.complaint()


def _show(implementation: str, cases: Sequence[Case], run: PytestRun) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    for id, text in run.failures.items():
        console.print(Text(f"FAILED {id}", "bold red"))
        console.print(Text(printable(textwrap.indent(text, "  "))), "", soft_wrap=True)
    table = Table(box=None, pad_edge=False)
    table.add_column("case", overflow="fold")
    wide = console.width >= 140
    for title in ("median", "p99", "throughput", "memory") if wide else ("median",):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("time relative to")
    for case in cases:
        more = [duration(case.p99), rate(case.throughput, case.throughput_unit), byte_count(case.peak_memory)]
        table.add_row(
            Text(case.id + (" *" if case.oversubscribed else "")),
            duration(case.median),
            *(more if wide else ()),
            Text("\n").join(map(_described, case.ratios)),
        )
    if cases:
        console.print(table)
    if any(case.oversubscribed for case in cases):
        console.print("* more ranks than cores")
    for id, reason in run.skips.items():
        if reason.startswith("not-run"):
            console.print(Text(printable(f"{id}: {reason}"), "yellow"), soft_wrap=True)
    failed = f", {len(run.failures)} failed" if run.failures else ""
    console.print(Text(printable(f"{implementation}: {counted(len(cases), 'case')} timed{failed}"), "bold"))


def _described(ratio: Ratio) -> Text:
    target = (
        ""
        if ratio.target is None
        else f" ({'misses' if ratio.misses_target else 'target'} {figure(ratio.target)}x)"
    )
    return Text(f"{figure(ratio.ratio)}x {ratio.against}{target}", "yellow" if ratio.misses_target else "")
