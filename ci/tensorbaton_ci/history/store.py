"""Adds runs to a history folder.

There is no index and no lock. A file's name follows from its run, and it appears whole or not at
all, so jobs cannot clash and two copies of a history merge by copying files.
"""

import contextlib
import hashlib
import json
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

from tensorbaton_ci.parsing import Document
from tensorbaton_ci.reading import read_runs
from tensorbaton_ci.runs import BenchRun, CheckRun, Run
from tensorbaton_conformance.files import write_output
from tensorbaton_conformance.git import git


def record_name(run: Run) -> str:
    """Equal for a run file and its recorded copy, and different for any other run."""
    if isinstance(run, BenchRun):
        kind, setting = "bench", repr((tuple(run.machine), run.host))
        results = [f"{case.subject} {case.id} {case.median!r}" for case in run.cases]
        results += [f"{run.subject} {failure.id} {failure.detail}" for failure in run.failures]
    else:
        kind, setting = "tests" if run.is_junit else "check", repr((run.subject, run.seed, run.error))
        results = [f"{check.id} {check.status} {check.detail}" for check in run.checks]
    commit = "" if kind == "tests" else run.commit  # a JUnit file gets its commit by being recorded
    digest = hashlib.sha256(
        json.dumps([run.time.isoformat(), commit, setting + run.source, results]).encode()
    )
    return f"{run.time:%Y-%m/%Y%m%dT%H%M%SZ}-{kind}-{digest.hexdigest()[:16]}.json"


def record(
    paths: Sequence[Path], history: Path, leave_out: Callable[[Path, Exception], None], complete: bool = False
) -> list[tuple[Path, bool]]:
    """Each run's place in the history, and whether it is new there. An unfit file goes to `leave_out`."""
    places: dict[Path, bool] = {}
    unfit, tests, benchmarks = [], [], []

    def note(path: Path, error: Exception) -> None:
        unfit.append(path)
        leave_out(path, error)

    def keep(document: Document, run: Run) -> None:
        place = history / record_name(run)
        if places.setdefault(place, not place.exists()):
            write_output(place, _slimmed(document, run))

    for document, run in read_runs(paths, note):
        if isinstance(run, BenchRun) and complete:
            benchmarks.append((document, run))
        elif isinstance(run, CheckRun) and run.is_junit and not run.batch:
            tests.append((document, run))
        else:
            keep(document, run)
    # The tests and benchmarks of a file or module that could not be read are missing, and have not been removed.
    whole = complete and not unfit and not any(_lacks_tests(run) for _, run in tests)
    stamp = _code_under_test() | {"complete": whole} if tests else {}
    for document, run in tests:
        keep(document | stamp, run)
    for document, run in benchmarks:
        keep(document | {"complete": whole}, run)
    return list(places.items())


def _lacks_tests(run: CheckRun) -> bool:
    return bool(run.error) or any(test.status.is_failure and not test.contract for test in run.checks)


def _code_under_test() -> Document:
    """A JUnit file does not say what it tested, so that is taken to be the working tree as it is now."""
    with contextlib.suppress(OSError):
        commit, changes = git("rev-parse", "HEAD"), git("diff", "--no-ext-diff", "HEAD", "--")
        return {"commit": commit, "batch": hashlib.sha256(ascii([commit, changes]).encode()).hexdigest()[:16]}
    return {"batch": secrets.token_hex(8)}


def _slimmed(document: Document, run: Run) -> str:
    # Single rounds are most of a file's bytes, and nothing that reads a history uses them.
    for entry in document.get("benchmarks", ()):
        entry["stats"].pop("data", None)
    # A file without a time is dated by the file system, which a copy would not keep.
    document["datetime"] = document.get("datetime") or run.time.isoformat()
    return json.dumps(document, separators=(",", ":"))
