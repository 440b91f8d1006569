"""Benchmarks one implementation and sums the run up on the terminal."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from rich.table import Table
from rich.text import Text

from tensorbaton_benchmarks.benchmark_file import BenchmarkFile
from tensorbaton_benchmarks.cases import selected_cases
from tensorbaton_benchmarks.running import benchmark_runner, time_case
from tensorbaton_conformance.files import write_output
from tensorbaton_conformance.options import Options
from tensorbaton_conformance.results import BrokenRun, Status

from .gate.running import Request, run_gate
from .output.terminal import Terminal, progress
from .output.text import byte_count, counted, duration, figure, rate
from .parsing import parse_case
from .pytest_run import own_arguments
from .runs import Ratio
from .verdicts import Comparison


def run_benchmarks(options: Options, json_path: Path | None) -> int:
    """Returns the exit status: 1 if a case hung, crashed or got a wrong result. A broken run is raised."""
    cases, file = selected_cases(options), BenchmarkFile(options)
    with progress(f"Timing {options.implementation}") as report, closing(benchmark_runner(options)) as runner:
        for number, case in enumerate(cases):
            report(number, len(cases), case.id)
            file.add(case, time_case(runner, case))
    if file.has_results():
        if json_path:
            write_output(json_path, file.as_json())
        _show(options.implementation, runner.description.files, file)
    if problem := file.why_broken():
        raise BrokenRun(problem)
    return int(any(outcome.status.is_failure for outcome in file.outcomes.values()))


def gate_cases(
    options: Options,
    against: str | None,
    ref: str | None,
    threshold: str | None,
    arguments: Sequence[str],
    json_path: Path | None,
) -> Comparison:
    """The gate on our own cases: against the implementation `against`, or else against itself at `ref`."""
    selected_cases(options)
    sides = replace(options, implementation=against or options.implementation), options
    old, new = ([*own_arguments("tensorbaton_benchmarks", side), *arguments] for side in sides)
    return run_gate(
        Request(
            new, ref, old, (_origin(sides[0]), _origin(options)) if against else ("", ""), threshold, options
        ),
        json_path,
    )


def _origin(options: Options) -> str:
    with closing(benchmark_runner(options)) as runner:
        return f"{options.implementation} from {runner.description.files[0]}"


def _show(implementation: str, sources: list[str], file: BenchmarkFile) -> None:
    console, cases = Terminal(), list(map(parse_case, file.entries))
    failures = {id: outcome for id, outcome in file.outcomes.items() if outcome.status.is_failure}
    for id, outcome in failures.items():
        console.failure(f"{outcome.status.upper()} {id}", outcome.explained())
    console.say(f"Timed {', '.join(sources)}")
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
    for id, outcome in file.outcomes.items():
        if outcome.status is Status.NOT_RUN:
            console.say(f"{id}: not run: {outcome.seen}", "yellow")
    failed = f", {len(failures)} failed" if failures else ""
    console.say(f"{implementation}: {counted(len(cases), 'case')} timed{failed}", "bold")


def _described(ratio: Ratio) -> Text:
    target = (
        ""
        if ratio.target is None
        else f" ({'misses' if ratio.misses_target else 'target'} {figure(ratio.target)}x)"
    )
    return Text(f"{figure(ratio.ratio)}x {ratio.against}{target}", "yellow" if ratio.misses_target else "")
