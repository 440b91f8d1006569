"""Runs one check in a child process, notices when it hangs or dies, and clears up after it."""

import contextlib
import ctypes
import gc
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing.connection import wait
from pathlib import Path

import psutil

from tensorbaton._deadline import Deadline

from .activity import sleep_marks
from .options import Options
from .post_mortem import last_words, request_stacks
from .processes import Link, Process
from .results import Hang, Outcome, Status, Verdict
from .trial import SHARED_MEMORY, Trial

_LOOK_INTERVAL = 0.25
# If no thread of any process runs for this long, nothing is left that could wake them. Load cannot cause
# that, so most hangs are called long before the deadline.
_STALL_SECONDS = 3
FULL_RUN_FACTOR = 30
_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Job:
    """A check or a benchmark case. `function` takes the trial, and must pickle."""

    id: str
    deadline: float
    function: Callable[[Trial], object]


class Supervisor:
    """Takes every later descendant of this process for part of a check. Stops early if `client` goes."""

    def __init__(self, options: Options, fork: bool, client: Link) -> None:
        self._options = options
        self._fork = fork
        self._client = client
        # Adopt orphans, so that a daemon started by a check can still be watched and ended.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._earlier = set(psutil.Process().children(recursive=True))

    def run(self, job: Job) -> Outcome:
        trial = Trial(self._options, job.id, Path(tempfile.mkdtemp(prefix="tb-check-")))
        self._client.send(trial)  # so that the client can clear up, should this process be killed
        child = Process(_execute, job, trial, fresh=not self._fork, name="the check's process", patience=30)
        try:
            try:
                self._watch(child, job, trial)
                outcome: Outcome = child.returned(trial.announced() or "the check to finish")
            except Verdict as verdict:
                outcome = verdict.outcome
            return self._with_evidence(outcome, trial) if outcome.status.is_failure else outcome
        finally:
            child.kill()
            self._end_descendants()
            remove_files(trial)

    def _watch(self, child: Process, job: Job, trial: Trial) -> None:
        """Return once the child has answered or died."""
        seconds = job.deadline * self._options.patience * (FULL_RUN_FACTOR if trial.full else 1)
        stall = _STALL_SECONDS * self._options.patience
        deadline, marks, still_for = Deadline(seconds), None, 0.0
        while not (
            ready := wait([child.connection, child.exit_signal, self._client.connection], _LOOK_INTERVAL)
        ):
            before, marks = marks, sleep_marks(process.pid for process in self._descendants())
            still_for = still_for + _LOOK_INTERVAL if marks is not None and marks == before else 0.0
            if still_for >= stall or deadline.expired():
                stalled = f"it hung: every thread was waiting, and none ran for {stall:g} s"
                seen = stalled if still_for >= stall else f"it was still running after {seconds:g} s"
                raise Hang(trial.announced() or "the check to finish", seen)
        if self._client.connection in ready:
            raise SystemExit("the run was interrupted")

    def _with_evidence(self, outcome: Outcome, trial: Trial) -> Outcome:
        if outcome.status is Status.TIMEOUT and not outcome.evidence:
            request_stacks(trial, self._descendants())
        return replace(outcome, evidence="\n".join([outcome.evidence, last_words(trial)]).strip())

    def _descendants(self) -> list[psutil.Process]:
        return [one for one in psutil.Process().children(recursive=True) if one not in self._earlier]

    def _end_descendants(self) -> None:
        # SIGTERM first: launchers and resource trackers then remove their own files.
        for end in (psutil.Process.terminate, psutil.Process.kill, psutil.Process.kill):
            if not (left := self._descendants()):
                return
            for process in left:
                with contextlib.suppress(psutil.NoSuchProcess):
                    end(process)
            psutil.wait_procs(left, timeout=2)


def _execute(link: Link, job: Job, trial: Trial) -> Outcome:
    with (trial.folder / ".output").open("wb") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    trial.show_stacks_on_request()
    try:
        outcome = Outcome(Status.PASSED, value=job.function(trial))
    except BaseException as error:
        outcome = Outcome.of(error, trial.announced() or "no error")
    gc.collect()  # the process is about to be killed, so finalizers get their chance now
    return outcome


def clear_up_after(supervisor: int, trial: Trial) -> None:
    """Do what a killed supervisor could not. It led a session, so its check's processes can be found."""
    left = []
    for process in psutil.process_iter():
        with contextlib.suppress(ProcessLookupError, psutil.NoSuchProcess):
            if os.getsid(process.pid) == supervisor:
                process.kill()
                left.append(process)
    psutil.wait_procs(left, timeout=2)
    if trial.folder.exists():
        remove_files(trial)


def remove_files(trial: Trial) -> None:
    named = [link.readlink() for link in trial.folder.glob(".leftover-*")]
    for path in [*named, *SHARED_MEMORY.glob(f"*{trial.folder.name}*")]:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    shutil.rmtree(trial.folder)
