"""Checks one implementation and sums the run up on the terminal."""

import json
import tempfile
import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tensorbaton_conformance.harness.files import write_atomically
from tensorbaton_conformance.harness.results import Status

from .output.text import counted, printable
from .pytest_run import run_pytest


def run_checks(
    implementation: str, arguments: Sequence[str], json_path: Path | None, users_arguments: Sequence[str] = ()
) -> int:
    """Returns the exit status, 0 or 1. A broken run is a `ValueError`, raised after its file is written."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "checks.json")
        arguments = ["-p", "no:benchmark", f"--tb-impl={implementation}", f"--tb-json={results}", *arguments]
        run = run_pytest("tensorbaton_conformance", f"Checking {implementation}", arguments, users_arguments)
        if not results.exists():
            raise ValueError(run.complaint())
        text = results.read_text(encoding="utf-8")
    if json_path:
        write_atomically(json_path, text)
    document = json.loads(text)
    if document["error"]:
        raise ValueError(document["error"])
    judged = {check["id"] for check in document["checks"]}
    if run.status > 1 or run.failures.keys() - judged:
        raise ValueError("\n".join(run.failures.values()) or run.complaint())
    _show(document, with_failures=not users_arguments)
    return run.status


def split_by_contract(path: Path) -> None:
    """Replace a check file by one for each contract, as separate runs with `--only` would have written them."""
    document = json.loads(path.read_text(encoding="utf-8"))
    for contract in dict.fromkeys(check["contract"] for check in document["checks"]):
        part = {**document, "checks": [one for one in document["checks"] if one["contract"] == contract]}
        write_atomically(path.with_stem(f"{path.stem}-{contract}"), json.dumps(part, indent=1) + "\n")
    path.unlink()


def _show(document: dict[str, Any], with_failures: bool) -> None:
    console = Console(highlight=False)

    def say(line: str, style: str = "") -> None:
        console.print(Text(printable(line), style), soft_wrap=True)

    checks = document["checks"]
    for check in checks:
        if with_failures and Status(check["status"]).is_failure:
            say(f"{check['status'].upper()} {check['id']}", "bold red")
            say(textwrap.indent(check["detail"], "  ") + "\n")
    counts = Counter((check["contract"], check["status"]) for check in checks)
    statuses = [status for status in Status if any(seen == status for _, seen in counts)]
    offered = dict.fromkeys(contract for contract, status in counts if status != Status.UNSUPPORTED)
    table = Table("contract", box=None, pad_edge=False)
    for status in statuses:
        table.add_column(status, justify="right", style="bold red" if status.is_failure else "")
    for contract in offered:
        table.add_row(contract, *(str(counts[contract, status] or "-") for status in statuses))
    console.print(table)
    for reason, count in Counter(one["detail"] for one in checks if one["status"] == Status.NOT_RUN).items():
        say(f"{counted(count, 'check')} not run: {reason}", "yellow")
    for notice in document["notices"]:
        say(notice, "yellow")
    totals = Counter(check["status"] for check in checks if check["contract"] in offered)
    tally = ", ".join(f"{totals[status]} {status}" for status in statuses if totals[status])
    name = " ".join(filter(None, [document["implementation"], document["version"]]))
    say(
        f"{name}: {tally or 'no checks'}",
        "bold red" if any(status.is_failure for status in statuses) else "bold",
    )
