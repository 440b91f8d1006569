"""Runs cases on one implementation, each in a supervised child process, as the checks are."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path

from tensorbaton_conformance.harness.devices import device_obstacle
from tensorbaton_conformance.harness.host import Host
from tensorbaton_conformance.harness.options import Options
from tensorbaton_conformance.harness.results import Outcome, Status, Verdict
from tensorbaton_conformance.harness.supervisor import Job
from tensorbaton_conformance.harness.trial import Trial
from tensorbaton_conformance.ranks.crews import Crews

from .case import Bench, Case
from .cases import CASES
from .on_ranks import measure_on_crews, measure_on_new_ranks
from .timing import DEADLINE_SECONDS, Effort, Team, Timings, measure

QUICK = Effort(seconds=0.25, least_rounds=7)
THOROUGH = Effort(seconds=2, least_rounds=25)


class Runner:
    """`cache` is a folder for what cases would otherwise make again and again."""

    def __init__(self, options: Options, cache: Path, environment: Mapping[str, str] | None = None) -> None:
        self.options = options
        self._cache = cache
        self.host = Host(options, {**_thread_settings(), **(environment or {})})

    def close(self) -> None:
        self.host.close()

    def unsupported(self, case: Case) -> str | None:
        description = self.host.description
        if case.contract not in description.contracts:
            return f"the {case.contract} contract is not offered"
        transport = description.transport(self.options.transport)
        # A full run that names no transport times both.
        if case.params.get("transport", transport) != transport and (
            self.options.transport or not self.options.full
        ):
            return f"this run is over {transport}"
        missing = {f"{case.contract}.{name}" for name in case.needs} - description.capabilities
        return f"needs {', '.join(sorted(missing))}" if missing else None

    def run(self, case: Case, effort: Effort, crews: Crews | None = None) -> Outcome:
        """If it passes, the outcome's value is the case's `Timings`. `crews` holds the ranks that mpirun gave."""
        if reason := self.unsupported(case):
            return Outcome(Status.UNSUPPORTED, seen=reason)
        if obstacle := device_obstacle(case.id, (), case.gpu, self.options.device, self.host.description):
            return obstacle
        if case.ranks and crews and crews.given:
            return measure_on_crews(case, effort, self._cache, self.options, crews)
        timed = functools.partial(_timed, case.id, self._cache, effort)
        return self.host.perform(Job(case.id, DEADLINE_SECONDS, timed))


def _timed(id: str, cache: Path, effort: Effort, trial: Trial) -> Timings:
    case = CASES[id]
    if not case.ranks:
        return measure(case, Bench(trial, cache, trial.options.implementation), effort, Team())
    outcome = measure_on_new_ranks(case, effort, cache, trial)
    if outcome.status is not Status.PASSED:
        raise Verdict(outcome)
    timings: Timings = outcome.value
    return timings


def _thread_settings() -> dict[str, str]:
    """One compute thread per caller for runtimes that read this on import. NumPy's BLAS keeps its default."""
    cores = str(len(os.sched_getaffinity(0)))
    wanted = {"OMP_NUM_THREADS": "1", "MXNET_CPU_WORKER_NTHREADS": cores}
    wanted["OPENBLAS_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS", cores)
    return {name: os.environ.get(name, value) for name, value in wanted.items()}
