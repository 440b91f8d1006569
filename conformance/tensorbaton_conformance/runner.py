"""Runs checks and benchmark cases alike: whether one applies, where it runs, and how it ended.

The process that uses a runner never imports the implementation, so nothing that it does can end the run.
"""

import functools
import itertools
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .description import Description
from .devices import MEANINGLESS_ON_A_GPU, device_skip_reason
from .gpu import on_cpu, recorded_device
from .options import Options, matches
from .results import BrokenRun, Outcome, Status
from .trial import Trial, jobs
from .workers import launcher
from .workers.forking import ForkedWorkers, ForkServer
from .workers.pool import RankPool
from .workers.reaper import remove_scratch
from .workers.tree import Surroundings
from .workers.watch import Limits
from .workers.worker_set import CannotStart

_IMPORT_SECONDS = 600
_SLOW_IMPORT_SECONDS = 3
_STILL_SECONDS = 3
_ASLEEP_SECONDS = 4
_FULL_RUN_FACTOR = 30
_MOST_STRETCHES = 20


@dataclass(frozen=True)
class Task:
    """A check or a benchmark case."""

    id: str
    function: Callable[..., Any]
    """It must pickle. It takes the trial and, on ranks, a `Peer`."""
    deadline: float
    needs: Collection[str] = ()
    gpu: bool = False
    sizes: Sequence[int] = ()
    """The groups of ranks that it runs on, if any."""
    transport: str | None = None
    mpi: bool = False
    """Whether the ranks need a communicator even over shared memory."""
    shared_ranks: int = 0
    """MPI starts at least this many ranks and keeps them for the next task. A quick run starts no more."""


class Runner:
    """Pointed at one implementation, which it imports when made. That may raise `BrokenRun`."""

    def __init__(
        self,
        options: Options,
        pool: RankPool | None = None,
        environment: Mapping[str, str] | None = None,
        interrupt: threading.Event | None = None,
    ) -> None:
        self.options = options
        self.pool = pool or RankPool()
        self._surroundings = Surroundings(environment or {})
        self._interrupt = interrupt
        self._numbers = itertools.count()
        try:
            self.device = recorded_device(options.device)
        except (RuntimeError, ValueError) as error:
            raise BrokenRun(str(error)) from None
        self._start()

    def close(self) -> None:
        try:
            self.pool.dismiss()
        finally:
            self._server.kill()

    def _start(self) -> None:
        name, began = self.options.implementation, time.monotonic()
        self._server = self._new_server()
        (reminder := threading.Timer(_SLOW_IMPORT_SECONDS, _say_once, [f"Still importing {name}..."])).start()
        try:
            ran = self._server.run(functools.partial(jobs.describe_safely, name), self._start_up_limits())
            if ran.troubled():
                [result] = ran.ranks
                problem = f"{name} does not import: its process {result.trouble}\n{result.evidence}".strip()
                raise BrokenRun(problem + self._server.output())
            if isinstance(described := ran.ranks[0].value, BrokenRun):
                raise described
            self.description: Description = described
            # A check may start processes that import it again, and that must not look like a hang.
            seconds = round(time.monotonic() - began)
            self._import_seconds, self._import_sleep = seconds * (seconds > _SLOW_IMPORT_SECONDS), ran.asleep
            if not self.description.fork_safe:
                self._server.kill()
                self._server = self._new_server()
            if not on_cpu(self.options.device):
                self._server.call(jobs.import_cupy)
        except BaseException:
            self._server.kill()
            raise
        finally:
            reminder.cancel()
            reminder.join()

    def _new_server(self) -> ForkServer:
        try:
            return ForkServer(self._surroundings)
        except CannotStart as error:
            raise BrokenRun(f"no process can be started: {error}") from None

    def _start_up_limits(self) -> Limits:
        seconds = _IMPORT_SECONDS * max(1, self.options.patience)
        return Limits(seconds, asleep=seconds, interrupt=self._interrupt)

    def transport(self, needs: Collection[str] = ()) -> str:
        if "segments.join" in needs:
            return "shm"
        return self.options.transport_for(self.description.capabilities, in_mpi=bool(self.pool.given))

    def skip_reason(self, task: Task) -> Outcome | None:
        about, contract = self.description, task.id.partition(".")[0]
        if contract not in about.contracts:
            return Outcome(Status.UNSUPPORTED, seen=about.not_offered(contract))
        carriers = {"shm": ["segments.join"], "mpi": ["segments.from_mpi"]}.get(task.transport or "", [])
        if missing := {*task.needs, *carriers}.difference(about.capabilities):
            return Outcome(Status.UNSUPPORTED, seen=f"needs {', '.join(sorted(missing))}")
        return device_skip_reason(task.id, task.needs, task.gpu, self.options.device, about)

    def run(self, task: Task) -> Outcome:
        if reason := self.skip_reason(task):
            return reason
        # Checks of `join` alone kill ranks, which no launcher would put up with.
        given = None if "segments.join" in task.needs else self.pool.given
        mpi = bool(task.sizes and (given or task.mpi or task.transport == "mpi"))
        most, why = sys.maxsize, ""
        if given:
            most, why = given.size, f"mpirun started {given.size}"
        elif mpi and task.shared_ranks and not self.options.full:
            most, why = task.shared_ranks, "only a full run starts so many through MPI"
        too_large = ", ".join(str(size) for size in task.sizes if size > most)
        outcome = Outcome(Status.NOT_RUN, seen=f"it needs {too_large} ranks, and {why}")
        for size in [size for size in task.sizes if size <= most] if task.sizes else [1]:
            if (outcome := self._run_once(task, size, mpi)).status is not Status.PASSED:
                return outcome
        if too_large and outcome.status is Status.PASSED:
            return replace(outcome, seen=f"not run on {too_large} ranks: {why}")
        return outcome

    def _run_once(self, task: Task, size: int, mpi: bool) -> Outcome:
        if not self._server.is_alive:
            self._server.kill()
            self._start()
        try:
            if mpi:
                workers = self.pool.get(max(size, task.shared_ranks), True, self._surroundings)
            else:
                workers = ForkedWorkers(self._server, size, preload=task.function)
        except launcher.NoMpi as error:
            return Outcome(Status.NOT_RUN, seen=f"it needs MPI: {error}")
        except (launcher.WrongLauncher, CannotStart) as error:
            return Outcome(Status.FAILED, "the processes to start", str(error))
        folder = self._server.folder / f"{self._server.folder.name}-{next(self._numbers)}"
        outcome = None
        try:
            folder.mkdir(parents=True)
            trial = Trial(self.options, task.id, folder, self.description, self._import_seconds)
            start_up = functools.partial(jobs.start_up, self.options)
            outcome = jobs.outcome_of(workers, start_up, self._start_up_limits(), size, bool(task.sizes))
            if outcome.status is Status.PASSED:
                job = functools.partial(jobs.perform, task.function, task.transport, trial)
                outcome = jobs.outcome_of(
                    workers, job, self._limits(task, trial, mpi), size, bool(task.sizes)
                )
        finally:
            if not mpi:
                workers.kill()
            elif outcome is None or outcome.status.is_failure or not (workers.usable and task.shared_ranks):
                self.pool.discard(workers)
            remove_scratch(folder)
        return outcome

    def _limits(self, task: Task, trial: Trial, mpi: bool) -> Limits:
        patience = self.options.patience
        seconds = (
            task.deadline * patience * (_FULL_RUN_FACTOR if trial.full else 1) + 4 * self._import_seconds
        )
        # Work is counted and not timed, so the limit is on a stretch without progress.
        limits = Limits(_MOST_STRETCHES * seconds, silence=seconds, interrupt=self._interrupt)
        if not task.sizes:
            return replace(limits, still=_STILL_SECONDS * patience + 1.5 * self._import_sleep)
        grace = limits.grace if mpi else 0.2  # forks cost nothing to replace
        return replace(limits, silence=1.5 * trial.patience, asleep=_ASLEEP_SECONDS * patience, grace=grace)


@functools.cache
def _say_once(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def why_broken(only: Sequence[str], outcomes: Mapping[str, tuple[Status, str]]) -> str | None:
    """Why a run with these statuses and reasons, by id, did not do what it was asked to."""
    for wanted in only:
        meant = [ending for id, ending in outcomes.items() if matches(id, wanted)]
        if meant and all(
            status is Status.UNSUPPORTED and why not in MEANINGLESS_ON_A_GPU for status, why in meant
        ):
            return f"{wanted} was selected, and nothing of it ran: {meant[0][1]}"
    if not any(status.ran for status, _ in outcomes.values()):
        reasons = sorted(outcomes.values(), key=lambda ending: ending[0] is Status.UNSUPPORTED)
        return "nothing ran" + "".join(f": {reason}" for _, reason in reasons[:1])
    return None
