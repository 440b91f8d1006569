"""Checks one implementation and sums the run up on the terminal."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing

from rich.table import Table

from tensorbaton import FormatError
from tensorbaton_conformance.conclusion import CheckSession, remarks, steered_files
from tensorbaton_conformance.options import Options
from tensorbaton_conformance.results import BrokenRun, CheckFile, Status, tally
from tensorbaton_conformance.suite import Suite, selected_checks

from .output.terminal import Terminal, progress


def run_checks(options: Options, jobs: int, store: Callable[[CheckFile], None]) -> int:
    """Returns the exit status. A broken or interrupted run is raised, after it is stored."""
    run = CheckSession(options)
    interrupt = None
    try:
        checks = selected_checks(options)
        with progress(f"Checking {options.implementation}") as report, closing(Suite(options)) as suite:
            run.description, run.device = suite.runner.description, suite.runner.device
            with closing(suite.run_all(checks, jobs)) as results:
                for result in results:
                    run.results.append(result)
                    report(len(run.results), len(checks), result.id)
    except (BrokenRun, FormatError) as error:
        run.error = str(error)
    except KeyboardInterrupt as error:
        run.error, interrupt = "the run was interrupted", error
    file, status = run.conclude()
    store(file)
    if any(check.status.ran for check in file.checks) or not file.error:
        _show(file)
    if file.error:
        raise interrupt or BrokenRun(file.error)
    return status


def _show(file: CheckFile) -> None:
    terminal = Terminal()
    for check in file.checks:
        if check.status.is_failure:
            terminal.failure(f"{check.status.upper()} {check.id}", check.detail)
    terminal.say(f"Checked {', '.join(file.files)}")
    if steered := steered_files(file):
        terminal.say(steered)
    counts = Counter((check.contract, check.status) for check in file.checks)
    offered = dict.fromkeys(contract for contract, status in counts if status != Status.UNSUPPORTED)
    statuses = [status for status in Status if any(counts[contract, status] for contract in offered)]
    table = Table("contract", box=None, pad_edge=False)
    for status in statuses:
        table.add_column(status, justify="right", style="bold red" if status.is_failure else "")
    for contract in offered:
        table.add_row(contract, *(str(counts[contract, status] or "-") for status in statuses))
    terminal.print(table)
    if others := dict.fromkeys(contract for contract, _ in counts if contract not in offered):
        terminal.say(f"not offered: {', '.join(others)}")
    for remark in remarks(file):
        terminal.say(remark, "yellow")
    name = " ".join(filter(None, [file.implementation, str(file.version or "")]))
    style = "bold red" if any(status.is_failure for status in statuses) else "bold"
    terminal.say(f"{name}: {tally([check for check in file.checks if check.contract in offered])}", style)
