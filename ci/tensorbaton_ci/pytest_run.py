"""The commands are thin: this runs the pytest that does their work, and follows its progress."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from .progress import progress


@dataclass
class PytestRun:
    status: int = 0
    output: str = ""
    failures: dict[str, str] = field(default_factory=dict)
    skips: dict[str, str] = field(default_factory=dict)

    def complaint(self) -> str:
        """Why pytest stopped before it had any result."""
        return f"pytest ended with status {self.status} and no results\n{self.output[-3000:]}".strip()


def run_pytest(
    package: str, title: str, arguments: Sequence[str], users_arguments: Sequence[str]
) -> PytestRun:
    """With arguments of the user's own, pytest's output is shown in place of the progress bar."""
    run = PytestRun()
    ours, theirs = os.pipe()
    command = [sys.executable, "-P", "-m", "pytest", "-c", str(Path(__file__).with_name("pytest.ini"))]
    command += ["--rootdir=.", f"--tb-events={theirs}", package, *arguments, *users_arguments]
    # Started from a test, this run is still not that test's xdist worker.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_XDIST_")}
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        open(ours) as events,
        nullcontext(lambda *_: None) if users_arguments else progress(title) as report,
    ):
        shown = None if users_arguments else log
        process = subprocess.Popen(command, pass_fds=[theirs], stdout=shown, stderr=shown, env=environment)
        os.close(theirs)
        # pytest is left to clear up after its checks, whichever of us was told to stop.
        stop = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            done = total = 0
            for event in map(json.loads, events):
                done, total = done + ("finished" in event), event.get("total", total)
                if "failed" in event:
                    run.failures[event["failed"]] = event["text"]
                elif "skipped" in event:
                    run.skips[event["skipped"]] = event["text"]
                elif "started" in event:
                    report(done, total, event["started"])
            run.status = process.wait()
        except KeyboardInterrupt:
            _stop(process)
            raise
        finally:
            signal.signal(signal.SIGTERM, stop)
        log.seek(0)
        run.output = log.read()
    return run


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ctrl-C at a terminal has reached it already, so it first gets a moment to end by itself."""
    for number, seconds in ((None, 2), (signal.SIGINT, 30), (signal.SIGKILL, 30)):
        if number:
            process.send_signal(number)
        try:
            process.wait(seconds)
            return
        except subprocess.TimeoutExpired:
            continue
