"""The process that imports an implementation once and starts a child for each check.

The pytest process never imports the implementation, so nothing that it does can end the run.
"""

import contextlib
import importlib
import os
import threading
import traceback
from collections.abc import Mapping

import psutil

from ..gpu import on_cpu, recorded_device
from ..ranks.launcher import environment_without_launcher
from .implementations import (
    BrokenImplementation,
    Description,
    describe,
    load_implementation,
    restore_import_order,
)
from .options import Options
from .processes import Link, Process
from .registry import Check, find_check
from .results import Crash, Outcome, Verdict
from .supervisor import Job, Supervisor, clear_up_after
from .trial import Trial

_IMPORT_SECONDS = 180


class Host:
    def __init__(self, options: Options, environment: Mapping[str, str] | None = None) -> None:
        restore_import_order()
        try:
            self.device = recorded_device(options.device)
        except RuntimeError as error:
            raise BrokenImplementation(str(error)) from None
        self._process = Process(
            _serve,
            options,
            fresh=True,
            name="the importing process",
            patience=_IMPORT_SECONDS * options.patience,
            environment={**environment_without_launcher(), **(environment or {})},
        )
        try:
            answer = self._process.receive()
        except BaseException as error:
            self._process.kill()
            if not isinstance(error, Verdict):
                raise
            answer = f"{options.implementation} does not import: {error.outcome.seen}"
        if isinstance(answer, str):
            self._process.kill()
            raise BrokenImplementation(answer)
        self.description: Description = answer
        self._process.patience = None  # from here on, the supervisor keeps the deadlines

    def run(self, check: Check) -> Outcome:
        return self.perform(Job(check.id, check.deadline, _CheckBody(check.id)))

    def perform(self, job: Job) -> Outcome:
        self._process.send(job)
        trial: Trial = self._process.receive("the check to start")
        try:
            outcome: Outcome = self._process.receive("the check to finish")
        except Crash:
            clear_up_after(self._process.pid, trial)
            raise
        return outcome

    def close(self) -> None:
        self._process.connection.close()
        self._process.patience = 15
        with contextlib.suppress(Verdict):
            self._process.wait()
        self._process.kill()


class _CheckBody:
    """Travels as an id, so that the host imports the checks once, and not each child."""

    def __init__(self, id: str) -> None:
        self._check = find_check(id)

    def __reduce__(self) -> tuple[type["_CheckBody"], tuple[str]]:
        return _CheckBody, (self._check.id,)

    def __call__(self, trial: Trial) -> None:
        if self._check.ranks:
            from ..ranks.checks import run_rank_check

            run_rank_check(self._check, trial)
        else:
            self._check.body(trial)


def _serve(link: Link, options: Options) -> None:
    os.setsid()  # Ctrl-C goes to pytest, which hangs up, so that the check is cleared away in good order
    threads = psutil.Process().num_threads()
    try:
        description = describe(options.implementation)
    except BrokenImplementation as error:
        link.send(str(error) + _where(error.__cause__))
        return
    # Threads started on import would be missing from a fork.
    threadless = threading.active_count() == 1 and psutil.Process().num_threads() <= threads
    fork = getattr(load_implementation(options.implementation), "FORK_SAFE", threadless)
    if not on_cpu(options.device):
        importlib.import_module("cupy")  # once for all checks; it does not start CUDA
    supervisor = Supervisor(options, fork, link)
    link.send(description)
    with contextlib.suppress(Crash):
        while True:
            link.send(supervisor.run(link.receive()))
    os._exit(0)  # the implementation's own threads must not keep it alive


def _where(error: BaseException | None) -> str:
    frames = traceback.extract_tb(error.__traceback__) if error else []
    frames = [frame for frame in frames if frame.name == "<module>" and not frame.filename.startswith("<")]
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
