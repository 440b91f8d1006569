"""Adds runs to a history folder.

There is no index and no lock. A file's name follows from its run, and it appears whole or not at
all, so jobs cannot clash and two copies of a history merge by copying files.
"""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from tensorbaton_ci.reading import Document, parse_run, read_document, run_files
from tensorbaton_ci.runs import BenchRun, Run
from tensorbaton_conformance.files import write_output


def record_name(run: Run) -> str:
    """Equal for a run file and its recorded copy, and different for any other run."""
    if isinstance(run, BenchRun):
        kind, setting = "bench", repr((tuple(run.machine), run.host))
        results = [f"{case.subject} {case.id} {case.median!r}" for case in run.cases]
        results += [f"{run.failed_subject} {failure.id} {failure.detail}" for failure in run.failures]
    else:
        kind, setting = "check", repr((run.subject, run.seed, run.error))
        results = [f"{check.id} {check.status} {check.detail}" for check in run.checks]
    digest = hashlib.sha256(json.dumps([run.time.isoformat(), run.commit, setting, results]).encode())
    return f"{run.time:%Y-%m/%Y%m%dT%H%M%SZ}-{kind}-{digest.hexdigest()[:16]}.json"


def record(paths: Iterable[Path], history: Path) -> list[tuple[Path, bool]]:
    """Each run's place in the history, and whether it is new there. One bad file stops all of them."""
    contents = {}
    for path in run_files(paths):
        document = read_document(path)
        run = parse_run(document, path)
        if isinstance(run, BenchRun) and run.flaw:
            raise ValueError(f"{path}: {run.flaw}")
        contents[history / record_name(run)] = _slimmed(document, run)
    if not contents:
        raise ValueError("there are no run files to record")
    places = [(place, not place.exists()) for place in contents]
    for place, is_new in places:
        if is_new:
            write_output(place, contents[place])
    return places


def _slimmed(document: Document, run: Run) -> str:
    # Single rounds are most of a file's bytes, and nothing that reads a history uses them.
    for entry in document.get("benchmarks", ()):
        entry["stats"].pop("data", None)
    # A file without a time is dated by the file system, which a copy would not keep.
    document["datetime"] = document.get("datetime") or run.time.isoformat()
    return json.dumps(document, separators=(",", ":"))
